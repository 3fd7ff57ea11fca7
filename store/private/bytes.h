// The packed form of values that SQL never looks into: numbers in LEB128, and texts as their size
// with the NUL (0 for NULL) and then those bytes.
#pragma once

#include "store/private/sql.h"

void bytes_put_number(struct text *out, uint64_t number);
void bytes_put_text(struct text *out, const char *text);
// A whole GPU's UUID in the driver's form is the number 1 and 16 bytes. Any other is a text.
void bytes_put_uuid(struct text *out, const char *uuid);

// Reading past the end or a malformed value gives 0 or NULL, and sets `broken`.
struct byte_reader {
    const unsigned char *next, *end;
    bool broken;
};

struct byte_reader bytes_open(struct sql_value blob);
bool bytes_remain(const struct byte_reader *in);
uint64_t bytes_number(struct byte_reader *in);
// The next `size` bytes.
struct byte_reader bytes_take(struct byte_reader *in, uint64_t size);
// Points into the blob.
const char *bytes_text(struct byte_reader *in);
const char *bytes_copy_text(struct arena *arena, struct byte_reader *in);

enum { UUID_ROOM = sizeof "GPU-00000000-0000-0000-0000-000000000000" };
// Points into the blob, or is `room`. With no `room`, it only steps over the UUID.
const char *bytes_uuid(struct byte_reader *in, char room[UUID_ROOM]);

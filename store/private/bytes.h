// The packed form of values that SQL never looks into: numbers in LEB128, and texts as their size
// with the NUL (0 for NULL) and then those bytes.
#pragma once

#include "store/private/sql.h"

void bytes_put_number(struct text *out, uint64_t number);
void bytes_put_text(struct text *out, const char *text);

// Reading past the end or a malformed value gives 0 or NULL, and sets `broken`.
struct byte_reader {
    const unsigned char *next, *end;
    bool broken;
};

struct byte_reader bytes_of(struct sql_value blob);
bool bytes_remain(const struct byte_reader *in);
uint64_t bytes_number(struct byte_reader *in);
// Points into the blob.
const char *bytes_text(struct byte_reader *in);
const char *bytes_copy_text(struct arena *arena, struct byte_reader *in);

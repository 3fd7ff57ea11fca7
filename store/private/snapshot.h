// A snapshot is one of the engine's structures as bytes, in which no value is left to a default.
//
// It is a list of parts, each its size and then its bytes; the last part is the whole. A part holds
// numbers, and refers to earlier parts by their position from 1, with 0 for none. A text is a part
// too. Equal parts are written once, so what YAML aliases share stays shared. The labels
// {area: east, zone: east} are five parts:
//
//     1 "area"    2 "east"    3 "zone"    4 [2 pairs, 1, 2, 3, 2]    5 [..., 4, ...]
//
// Reading past the end of a part gives zeros. So a later version may add fields at the end of any
// part, as long as zero means what their absence meant.
#pragma once

#include "base/map.h"
#include "store/private/bytes.h"

struct snapshot_writer {
    struct text parts; // those that are finished
    struct text open;  // those that are begun, the innermost last
    struct map positions;
};

struct snapshot_writer snapshot_writer_new(struct arena *arena);
// Begins a part. Pass the result to snapshot_end.
size_t snapshot_begin(const struct snapshot_writer *out);
// Puts a reference to the part in the part around it. Returns it, for snapshot_put_number to
// repeat.
uint32_t snapshot_end(struct snapshot_writer *out, size_t start);
// Ends the outermost part, which needs no snapshot_begin, and returns the snapshot.
struct sql_value snapshot_finish(struct snapshot_writer *out);

void snapshot_put_number(struct snapshot_writer *out, uint64_t number);
// These are parts of their own. `bytes` and `text` may be NULL.
void snapshot_put_bytes(struct snapshot_writer *out, const void *bytes, size_t size);
void snapshot_put_text(struct snapshot_writer *out, const char *text);
void snapshot_put_strings(struct snapshot_writer *out, const struct strings *strings);
void snapshot_put_pairs(struct snapshot_writer *out, const struct pairs *pairs);

struct snapshot_reader {
    struct arena *arena;
    LIST(struct byte_reader) parts;
    bool broken; // something made no sense; reading goes on safely
};

// A position in one part.
struct snapshot_part {
    struct snapshot_reader *reader;
    struct byte_reader bytes;
    uint32_t position;
};

// Returns the outermost part. Texts and bytes that are read point into `snapshot`.
struct snapshot_part snapshot_open(struct arena *arena, struct sql_value snapshot);
struct snapshot_part snapshot_part(struct snapshot_part *in);

// Each of these marks the snapshot as broken if the value is not as described.
void snapshot_expect(const struct snapshot_part *in, bool holds);
uint64_t snapshot_number(struct snapshot_part *in);
// A number from `least` to `most`; `least` if it is not.
uint32_t snapshot_between(struct snapshot_part *in, uint32_t least, uint32_t most);
// The length of a list that follows in this part; 0 once the snapshot is broken.
uint32_t snapshot_count(struct snapshot_part *in);
// NULL, or exactly `size` bytes.
const uint8_t *snapshot_bytes(struct snapshot_part *in, size_t size);
const char *snapshot_optional_text(struct snapshot_part *in);
// Never NULL.
const char *snapshot_text(struct snapshot_part *in);
struct strings snapshot_strings(struct snapshot_part *in);
// Their values may be NULL.
struct pairs snapshot_pairs(struct snapshot_part *in);

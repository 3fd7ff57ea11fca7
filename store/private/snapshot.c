#include "store/private/snapshot.h"

#include <string.h>

struct snapshot_writer snapshot_writer_new(struct arena *arena)
{
    return (struct snapshot_writer){.parts.arena = arena, .open.arena = arena};
}

size_t snapshot_begin(const struct snapshot_writer *out)
{
    return out->open.length;
}

static void append_part(struct snapshot_writer *out, const void *bytes, size_t size)
{
    bytes_put_number(&out->parts, size);
    text_add(&out->parts, bytes, size);
}

static uint32_t find_or_add_part(struct snapshot_writer *out, const void *bytes, size_t size)
{
    uint32_t position = map_find(&out->positions, bytes, size);
    if (position != MAP_ABSENT)
        return position;
    struct arena *arena = out->parts.arena;
    append_part(out, bytes, size);
    return map_add(arena, &out->positions, text_copy(arena, bytes, size), size,
                   (uint32_t)out->positions.count + 1);
}

uint32_t snapshot_end(struct snapshot_writer *out, size_t start)
{
    size_t size = out->open.length - start;
    uint32_t position = size ? find_or_add_part(out, out->open.bytes + start, size) : 0;
    out->open.length = start;
    snapshot_put_number(out, position);
    return position;
}

struct sql_value snapshot_finish(struct snapshot_writer *out)
{
    append_part(out, text_string(&out->open), out->open.length);
    return sql_blob(out->parts.bytes, out->parts.length);
}

void snapshot_put_number(struct snapshot_writer *out, uint64_t number)
{
    bytes_put_number(&out->open, number);
}

void snapshot_put_bytes(struct snapshot_writer *out, const void *bytes, size_t size)
{
    snapshot_put_number(out, bytes && size ? find_or_add_part(out, bytes, size) : 0);
}

void snapshot_put_text(struct snapshot_writer *out, const char *text)
{
    snapshot_put_bytes(out, text, text ? strlen(text) + 1 : 0);
}

void snapshot_put_strings(struct snapshot_writer *out, const struct strings *strings)
{
    size_t start = snapshot_begin(out);
    if (strings->count)
        snapshot_put_number(out, strings->count);
    LIST_EACH (string, strings)
        snapshot_put_text(out, *string);
    snapshot_end(out, start);
}

void snapshot_put_pairs(struct snapshot_writer *out, const struct pairs *pairs)
{
    size_t start = snapshot_begin(out);
    if (pairs->count)
        snapshot_put_number(out, pairs->count);
    LIST_EACH (pair, pairs) {
        snapshot_put_text(out, pair->key);
        snapshot_put_text(out, pair->value);
    }
    snapshot_end(out, start);
}

static struct snapshot_part part_at(struct snapshot_reader *reader, uint32_t position)
{
    return (struct snapshot_part){reader, reader->parts.items[position], position};
}

struct snapshot_part snapshot_open(struct arena *arena, struct sql_value snapshot)
{
    struct snapshot_reader *reader = NEW(arena, struct snapshot_reader);
    reader->arena = arena;
    LIST_ADD(arena, &reader->parts, bytes_open(sql_blob(NULL, 0)));
    struct byte_reader in = bytes_open(snapshot);
    while (bytes_remain(&in))
        LIST_ADD(arena, &reader->parts, bytes_take(&in, bytes_number(&in)));
    reader->broken = in.broken || reader->parts.count == 1;
    return part_at(reader, (uint32_t)reader->parts.count - 1);
}

struct snapshot_part snapshot_part(struct snapshot_part *in)
{
    return part_at(in->reader, snapshot_between(in, 0, MAX(in->position, 1) - 1));
}

void snapshot_expect(const struct snapshot_part *in, bool holds)
{
    in->reader->broken |= !holds;
}

uint64_t snapshot_number(struct snapshot_part *in)
{
    uint64_t number = bytes_remain(&in->bytes) ? bytes_number(&in->bytes) : 0;
    snapshot_expect(in, !in->bytes.broken);
    return number;
}

uint32_t snapshot_between(struct snapshot_part *in, uint32_t least, uint32_t most)
{
    uint64_t number = snapshot_number(in);
    bool fits = number >= least && number <= most;
    snapshot_expect(in, fits);
    return fits ? (uint32_t)number : least;
}

static size_t bytes_left(const struct snapshot_part *in)
{
    return (size_t)(in->bytes.end - in->bytes.next);
}

uint32_t snapshot_count(struct snapshot_part *in)
{
    uint64_t count = snapshot_number(in);
    snapshot_expect(in, count <= bytes_left(in));
    return in->reader->broken ? 0 : (uint32_t)count;
}

const uint8_t *snapshot_bytes(struct snapshot_part *in, size_t size)
{
    struct snapshot_part part = snapshot_part(in);
    snapshot_expect(in, !part.position || bytes_left(&part) == size);
    return part.position && bytes_left(&part) == size ? part.bytes.next : NULL;
}

const char *snapshot_optional_text(struct snapshot_part *in)
{
    struct snapshot_part part = snapshot_part(in);
    bool is_text = bytes_left(&part) && !part.bytes.end[-1];
    snapshot_expect(in, is_text || !part.position);
    return is_text ? (const char *)part.bytes.next : NULL;
}

const char *snapshot_text(struct snapshot_part *in)
{
    const char *text = snapshot_optional_text(in);
    snapshot_expect(in, text != NULL);
    return text ? text : "";
}

struct strings snapshot_strings(struct snapshot_part *in)
{
    struct snapshot_part part = snapshot_part(in);
    struct strings strings = {0};
    for (uint32_t left = snapshot_count(&part); left; left--)
        LIST_ADD(in->reader->arena, &strings, snapshot_text(&part));
    return strings;
}

struct pairs snapshot_pairs(struct snapshot_part *in)
{
    struct snapshot_part part = snapshot_part(in);
    struct pairs pairs = {0};
    for (uint32_t left = snapshot_count(&part); left; left--) {
        struct pair pair = {.key = snapshot_text(&part)};
        pair.value = snapshot_optional_text(&part);
        LIST_ADD(in->reader->arena, &pairs, pair);
    }
    return pairs;
}

#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "workflow/agents/wire.h"

static void read_anything(struct arena *arena, const char *bytes, size_t size)
{
    struct wire_reader reader = {.input.arena = arena};
    for (size_t at = 0; at < size; at += 61) {
        wire_receive(&reader, bytes + at, MIN(size - at, 61));
        for (struct message message; wire_next(&reader, &message);)
            FUZZ_CHECK(message.bytes[message.length] == '\0');
    }
}

static void carry_unchanged(struct arena *arena, const char *bytes, size_t size)
{
    struct text lines = {.arena = arena};
    wire_add(&lines, &(struct message){7, VERB_OUTPUT, UINT32_MAX, bytes, size}, true);
    FUZZ_CHECK(lines.length % WIRE_FRAME == 0);

    struct wire_reader reader = {.input.arena = arena};
    struct message message;
    wire_receive(&reader, lines.bytes, lines.length);
    FUZZ_CHECK(wire_next(&reader, &message) && message.host == 7 && message.verb == VERB_OUTPUT);
    FUZZ_CHECK(message.length == size && memcmp(message.bytes, bytes, size) == 0);
    FUZZ_CHECK(!wire_next(&reader, &message));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    const char *bytes = text_copy(&arena, (const char *)data, size);
    read_anything(&arena, bytes, size);
    carry_unchanged(&arena, bytes, size);
    arena_free(&arena);
    return 0;
}

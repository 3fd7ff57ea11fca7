#include <string.h>

#include "config/source.h"
#include "config/sweep_file.h"
#include "tests/fuzz/fuzz.h"

// Whichever lines are saved to be run again, they read back the same, under the same numbers.
static void check_saved(struct arena *arena, struct sweep_lines *lines, uint8_t finished)
{
    struct sweep_lines left = {0}, again = {0};
    LIST_EACH (line, lines) {
        FUZZ_CHECK(*line->command && !strchr(line->command, '\n'));
        line->state = finished >> line->number % 8 & 1 ? RUN_HAS_FINISHED : RUN_HAS_FAILED;
        if (line->state == RUN_HAS_FAILED)
            LIST_ADD(arena, &left, *line);
    }
    struct error error = {.arena = arena};
    const char *text = sweep_file_of_unfinished(arena, lines);
    const struct source *saved = source_from_bytes(arena, "again", text, strlen(text), &error);
    FUZZ_CHECK(saved && sweep_file_read(arena, saved, &again, &error) == (left.count > 0));
    FUZZ_CHECK(again.count == left.count);
    for (size_t i = 0; i < left.count; i++)
        FUZZ_CHECK(again.items[i].number == left.items[i].number &&
                   !strcmp(again.items[i].command, left.items[i].command));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct sweep_lines lines = {0};
    const struct source *source = source_from_bytes(&arena, "lines", data, size, &error);
    if (source && sweep_file_read(&arena, source, &lines, &error))
        check_saved(&arena, &lines, (uint8_t)size);
    else
        fuzz_check_refusal(&error);
    const char *name = sweep_file_name(&arena, text_copy(&arena, (const char *)data, size));
    FUZZ_CHECK(*name != '-' && name[strspn(name, "0123456789")]);
    arena_free(&arena);
    return 0;
}

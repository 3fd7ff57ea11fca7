#include "tests/support/capture.h"

#include <stdlib.h>

struct capture_with_arena {
    struct capture capture;
    struct arena arena;
};

int capture_setup(void **state)
{
    struct capture_with_arena *both = calloc(1, sizeof *both);
    if (!both)
        return -1;
    both->capture.arena = &both->arena;
    both->capture.terminal.file = open_memstream(&both->capture.bytes, &both->capture.size);
    *state = both;
    return both->capture.terminal.file ? 0 : -1;
}

int capture_teardown(void **state)
{
    struct capture *capture = *state;
    fclose(capture->terminal.file);
    free(capture->bytes);
    arena_free(capture->arena);
    free(capture);
    return 0;
}

const char *capture_take(struct capture *capture)
{
    assert_int_equal(fflush(capture->terminal.file), 0);
    size_t start = capture->taken;
    capture->taken = capture->size;
    return text_copy(capture->arena, capture->bytes + start, capture->size - start);
}

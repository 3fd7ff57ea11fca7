#include "config/limits.h"
#include "config/source.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct site_limits limits;
    const struct source *source = source_from_bytes(&arena, "fuzz", data, size, &error);
    if (source && limits_read(&arena, source, &limits, &error))
        FUZZ_CHECK(limits.time_seconds >= 0 && limits.hold_seconds >= 0);
    else
        fuzz_check_refusal(&error);
    arena_free(&arena);
    return 0;
}

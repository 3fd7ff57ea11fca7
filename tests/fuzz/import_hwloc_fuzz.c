#include "config/import/hwloc.h"
#include "tests/fuzz/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct imported imported = {0};
    struct sources sources = fuzz_sources(&arena, data, size);
    struct host_description host;
    if (sources.count)
        fuzz_check_import(&arena,
                          hwloc_import(&arena, sources.items[0], &host, &imported, &error) &&
                              fuzz_one_host(&arena, &host, &imported, &error),
                          &imported, &error);
    arena_free(&arena);
    return 0;
}

#include "config/import/kubernetes.h"
#include "tests/fuzz/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct imported imported = {0};
    struct sources sources = fuzz_sources(&arena, data, size);
    struct pair level = {"zone", "zone"};
    struct kubernetes_options options = {.levels = {.items = &level, .count = size % 2}};
    fuzz_check_import(&arena, kubernetes_import(&arena, &sources, &options, &imported, &error),
                      &imported, &error);
    arena_free(&arena);
    return 0;
}

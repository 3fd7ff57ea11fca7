#include "config/import/slurm.h"
#include "tests/fuzz/import.h"

static bool reads_other_files(const struct sources *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        if (strcasestr(sources->items[i]->text, "include"))
            return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct imported imported = {0};
    struct sources sources = fuzz_sources(&arena, data, size);
    if (!reads_other_files(&sources))
        fuzz_check_import(
            &arena, slurm_import(&arena, &sources, &(struct slurm_options){0}, &imported, &error),
            &imported, &error);
    arena_free(&arena);
    return 0;
}

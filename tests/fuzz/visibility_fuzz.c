#include "engine/visibility.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const uuids[] = {"GPU-aa1", "GPU-aa2", "GPU-b", "MIG-c", "MIG-d"};
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct gpu_set *set = gpu_set_new(&arena, COUNT_OF(uuids));
    for (uint32_t i = 0; i < set->count; i++)
        set->gpus[i].uuid = uuids[i];
    set->gpus[3].mig_parent = set->gpus[4].mig_parent = 1;
    gpu_set_finish(set);

    struct gpu_list order = {(const uint8_t[]){2, 0, 1}, 3}, shown = {0};
    struct visibility visibility = {.text = text_copy(&arena, (const char *)data, size),
                                    .cuda_order = size % 2 ? &order : NULL};
    if (!visibility_parse(&arena, &visibility, set, &shown, &error))
        fuzz_check_refusal(&error);
    unsigned seen = 0;
    for (uint32_t i = 0; i < shown.count; i++) {
        uint8_t physical = shown.physical[i];
        FUZZ_CHECK(physical < set->count && !set->gpus[physical].partitioned);
        FUZZ_CHECK(!(seen >> physical & 1));
        seen |= 1u << physical;
    }
    arena_free(&arena);
    return 0;
}

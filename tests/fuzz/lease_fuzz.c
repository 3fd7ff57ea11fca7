#include "tests/fuzz/fuzz.h"
#include "workflow/holds/lease.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct lease lease, again;
    if (lease_parse(&arena, text_copy(&arena, (const char *)data, size), &lease)) {
        LIST_EACH (gpu, &lease.gpus)
            FUZZ_CHECK((uint32_t)gpu->device.physical < MAX_GPUS && gpu->amount.share <= WHOLE_GPU);
        const char *text = lease_text(&arena, &lease);
        FUZZ_CHECK(lease_parse(&arena, text, &again) &&
                   text_equal(lease_text(&arena, &again), text));
    }
    arena_free(&arena);
    return 0;
}

#include "tests/fuzz/fuzz.h"
#include "workflow/launch/claim_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct claim claim, again;
    if (claim_parse(&arena, text_copy(&arena, (const char *)data, size), &claim)) {
        LIST_EACH (gpu, &claim.gpus)
            FUZZ_CHECK((uint32_t)gpu->device.physical < MAX_GPUS && gpu->claim.share <= WHOLE_GPU);
        const char *text = claim_text(&arena, &claim);
        FUZZ_CHECK(claim_parse(&arena, text, &again) &&
                   text_equal(claim_text(&arena, &again), text));
    }
    arena_free(&arena);
    return 0;
}

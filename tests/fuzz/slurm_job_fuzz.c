#include "tests/fuzz/fuzz.h"
#include "workflow/slurm/job.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct slurm_job job;
    if (slurm_job_parse(&arena, text_copy(&arena, (const char *)data, size), "7", &job, &error))
        LIST_EACH (share, &job.shares)
            for (size_t i = 1; i < share->gpus.count; i++)
                FUZZ_CHECK(share->gpus.items[i - 1] < share->gpus.items[i]);
    arena_free(&arena);
    return 0;
}

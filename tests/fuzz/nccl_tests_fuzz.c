#include <math.h>
#include <string.h>

#include "config/nccl_tests.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    const char *line = text_copy(&arena, (const char *)data, size);
    double bandwidth = -1;
    bool read = nccl_tests_read_bandwidth(line, &bandwidth);
    FUZZ_CHECK(read ? isfinite(bandwidth) && bandwidth >= 0 : bandwidth == -1);
    FUZZ_CHECK(!nccl_tests_lists_rank_zero(line) || strstr(line, "Rank"));
    arena_free(&arena);
    return 0;
}

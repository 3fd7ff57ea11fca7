// Whatever `init` prints for a config.json is a request with as many ranks as were asked for.
#include <string.h>

#include "config/model_request.h"
#include "config/request.h"
#include "config/source.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint32_t counts[] = {0, 1, 12, 64, 1000};
    uint32_t gpus = counts[size % COUNT_OF(counts)];
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    const struct source *source = source_from_bytes(&arena, "fuzz", data, size, &error);
    const char *text = source ? model_request_text(&arena, source, gpus, &error) : NULL;
    if (text) {
        source = source_from_bytes(&arena, "printed", text, strlen(text), &error);
        const struct request_file *file = source ? request_read(&arena, source, &error) : NULL;
        FUZZ_CHECK(file);
        FUZZ_CHECK(!gpus || file->request.jobs.items[0].tasks == gpus);
    } else {
        fuzz_check_refusal(&error);
    }
    arena_free(&arena);
    return 0;
}

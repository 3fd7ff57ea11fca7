#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "workflow/run/multiplexers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    const char *script = text_copy(&arena, (const char *)data, size);
    const char *found = multiplexer_in_script(&arena, script);
    // What comes before cannot hide a call.
    FUZZ_CHECK(!found || text_equal(found, multiplexer_in_script(
                                               &arena, text_format(&arena, "true\n%s", script))));
    arena_free(&arena);
    return 0;
}

#include <string.h>

#include "base/hostlist.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    const char *list = text_copy(&arena, (const char *)data, size);
    struct strings names = {0}, again = {0};
    size_t count;
    if (!hostlist_count(list, (struct place){0}, &count, &error)) {
        fuzz_check_refusal(&error);
    } else if (count <= 2000) {
        FUZZ_CHECK(hostlist_expand(&arena, list, (struct place){0}, &names, &error));
        const char *folded = hostlist_fold(&arena, names.items, names.count);
        FUZZ_CHECK(hostlist_expand(&arena, folded, (struct place){0}, &again, &error));
        FUZZ_CHECK(names.count == count && again.count == count);
        for (size_t i = 0; i < count; i++)
            FUZZ_CHECK(hostlist_is_name(names.items[i]) && !strcmp(names.items[i], again.items[i]));
    }
    arena_free(&arena);
    return 0;
}

#include "engine/name.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    const char *text = text_copy(&arena, (const char *)data, size);
    struct device_name name, again;
    if (device_name_parse_typed(text, (struct place){0}, &name, &error)) {
        FUZZ_CHECK(device_name_parse(device_name_text(&arena, &name), &again));
        FUZZ_CHECK(device_name_is_specification(&name, &again) &&
                   device_name_is_specification(&again, &name));
    } else {
        FUZZ_CHECK(!device_name_parse(text, &name));
        fuzz_check_refusal(&error);
    }
    arena_free(&arena);
    return 0;
}

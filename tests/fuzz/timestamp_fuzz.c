#include <time.h>

#include "config/timestamp.h"
#include "tests/fuzz/fuzz.h"

// Whatever is taken, printed as the reports print it, reads back as the same moment.
static void check_round_trip(int64_t moment, struct error *error)
{
    char text[64];
    struct tm parts;
    struct period again;
    gmtime_r(&(time_t){moment}, &parts);
    if (moment < 0 || parts.tm_year > 9999 - 1900)
        return;
    strftime(text, sizeof text, "%FT%TZ", &parts);
    FUZZ_CHECK(timestamp_parse(text, 0, &again, error) && again.first == moment * 1000);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    setenv("TZ", "EST5EDT,M3.2.0,M11.1.0", false);
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct period period;
    if (timestamp_parse(text_copy(&arena, (const char *)data, size), 1798858800000, &period,
                        &error)) {
        FUZZ_CHECK(period.first <= period.last);
        check_round_trip(period.first / 1000, &error);
    } else {
        fuzz_check_refusal(&error);
    }
    arena_free(&arena);
    return 0;
}

#include "config/timestamp.h"

#include <stdlib.h>

#include "tests/support/test.h"

#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
// 2027-01-02T03:00:00Z.
#define THEN (1798858800 * SECOND)
#define NOW (THEN + 5 * HOUR)
// Five hours behind UTC, and four in summer.
#define NEW_YORK "EST5EDT,M3.2.0,M11.1.0"

static void times_are_read_as_typed(void **state)
{
    (void)state;
    static const struct {
        const char *zone, *text;
        int64_t first, length;
    } cases[] = {
        {"UTC0", "2027-01-02 03:00", THEN, SECOND - 1},
        {"UTC0", " 2027-1-2  3:00 ", THEN, SECOND - 1},
        {"UTC0", "2027/01/02 03:00:07", THEN + 7 * SECOND, SECOND - 1},
        {"UTC0", "2 Jan 2027 3am", THEN, SECOND - 1},
        {"UTC0", "January 2, 2027, 3:30 PM", THEN + 12 * HOUR + 30 * MINUTE, SECOND - 1},
        {"UTC0", "2027-01-02", THEN - 3 * HOUR, DAY - 1},
        {"UTC0", "03:00", THEN, SECOND - 1},
        {"UTC0", "23:00", THEN - 4 * HOUR, SECOND - 1},
        {"UTC0", "Yesterday 03:00", THEN - DAY, SECOND - 1},
        {"UTC0", "today", THEN - 3 * HOUR, DAY - 1},
        {"UTC0", "now", NOW, 0},
        {"UTC0", "2h ago", NOW - 2 * HOUR, 0},
        {"UTC0", "3 days AGO", NOW - 3 * DAY, 0},
        {"UTC0", "1h30m", NOW - 90 * MINUTE, 0},
        {"UTC0", "@1798858800", THEN, SECOND - 1},
        {NEW_YORK, "2027-01-02 03:00", THEN + 5 * HOUR, SECOND - 1},
        {NEW_YORK, "2027-01-02T03:00:00Z", THEN, SECOND - 1},
        {NEW_YORK, "2027-01-02t03:00:00.250z", THEN + 250, 0},
        {NEW_YORK, "2027-01-02 03:00:00Z", THEN, SECOND - 1},
        {NEW_YORK, "2027-01-02 03:00 UTC", THEN, SECOND - 1},
        {NEW_YORK, "2027-01-02T08:30+05:30", THEN, SECOND - 1},
        {NEW_YORK, "2027-01-01 19:00 -0800", THEN, SECOND - 1},
        {NEW_YORK, "2027-01-02 04:00 +01", THEN, SECOND - 1},
        {NEW_YORK, "2027-01-02 UTC", THEN - 3 * HOUR, DAY - 1},
        {NEW_YORK, "2027-03-14", THEN + 71 * DAY + 2 * HOUR, 23 * HOUR - 1},
        {NEW_YORK, "2027-03-14 03:00", THEN + 71 * DAY + 4 * HOUR, SECOND - 1},
        {NEW_YORK, "2026-11-01 01:30-05:00", THEN - 62 * DAY + 210 * MINUTE, SECOND - 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        struct error error = {.arena = &arena};
        struct period period = {0};
        setenv("TZ", cases[i].zone, true);
        if (!timestamp_parse(cases[i].text, NOW, &period, &error))
            fail_msg("%s", error.message);
        if (period.first != cases[i].first || period.last != period.first + cases[i].length)
            fail_msg("\"%s\" is out by %lld ms", cases[i].text,
                     (long long)(period.first - cases[i].first));
        arena_free(&arena);
    }
}

static void what_could_be_misread_is_refused(void **state)
{
    (void)state;
    static const struct {
        const char *text, *message, *help;
    } cases[] = {
        {"01/02/2027", "either order", "2027-01-02"},
        {"01-02-27 03:00", "either order", "2027-01-02"},
        {"2.1.2027", "either order", "2027-01-02"},
        {"20270102", "ambiguous", "2027-01-02"},
        {"0", "ambiguous", "2h ago"},
        {"2027-01-02 03:00 CST", "zones share names", "offset"},
        {"2026-11-01 01:30", "showed it twice", "-04:00 for the first time, or -05:00"},
        {"2027-03-14 02:30", "skipped", "Z"},
        {"2027-02-30", "does not have", "2027-01-02"},
        {"2027-13-01", "not a time", "2027-01-02"},
        {"2027-01-02 25:00", "not a time", "2027-01-02"},
        {"2027-01-02 03", "not a time", "2027-01-02"},
        {"2027-01-02-03", "not a time", "2027-01-02"},
        {"2027-01-0203:00", "not a time", "2027-01-02"},
        {"2027-01-02 03:00+25:00", "not a time", "2027-01-02"},
        {"ago", "not a time", "2h ago"},
        {"", "not a time", "2h ago"},
    };
    setenv("TZ", NEW_YORK, true);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        struct error error = {.arena = &arena};
        if (timestamp_parse(cases[i].text, NOW, &(struct period){0}, &error))
            fail_msg("\"%s\" was taken", cases[i].text);
        assert_contains(error.message, cases[i].message);
        assert_contains(error.help, cases[i].help);
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_read_as_typed),
        cmocka_unit_test(what_could_be_misread_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

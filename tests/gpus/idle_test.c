// Idle time: what one look adds to the last, and what the driver's records give.
#include <unistd.h>

#include "os/clock.h"
#include "tests/support/standin.h"
#include "workflow/pool/idle.h"

enum { SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, SAMPLED = 14 * SECOND };

struct seen_state {
    int32_t utilisation, pid;
    int64_t idle_ms, memory_used;
    double watts; // the mean since the last look; 0 for a GPU with no counter
};

static struct gpu_look look(const struct gpu_look *last, int64_t gap, struct seen_state seen)
{
    struct gpu_process process = {.pid = seen.pid};
    int64_t before = last ? last->millijoules : 1000000000;
    struct gpu_state state = {
        .processes = {&process, .count = seen.pid != 0},
        .activity = {seen.memory_used, seen.utilisation, seen.idle_ms,
                     seen.idle_ms < SAMPLED ? seen.idle_ms : 0,
                     seen.watts ? before + (int64_t)(seen.watts * (double)gap) : 0, 60000}};
    return gpu_look_next(last, &state, (last ? last->at : 0) + gap);
}

static void a_gap_is_seen_estimated_or_lost(void **state)
{
    (void)state;
    const struct seen_state notebook = {0, 7, SAMPLED, 5, 60}, empty = {0, 0, 0, 0, 0};
    const struct seen_state instance = {NOT_MEASURED, 7, 0, 5, 0};
    const struct {
        const char *what;
        struct seen_state first;
        int64_t gap;
        struct seen_state second;
        struct idle_time wanted;
    } cases[] = {
        {"samples cover the gap", notebook, 10 * SECOND, notebook, {24 * SECOND, 24 * SECOND}},
        {"idle power", notebook, 3 * HOUR, notebook, {SAMPLED, 3 * HOUR + SAMPLED}},
        {"two minutes of work", notebook, 3 * HOUR, {0, 7, SAMPLED, 5, 63}, {SAMPLED, SAMPLED}},
        {"a counter that was reset", notebook, HOUR, {0, 7, SAMPLED, 5, 20}, {SAMPLED, SAMPLED}},
        {"another process", notebook, HOUR, {0, 8, SAMPLED, 5, 60}, {SAMPLED, SAMPLED}},
        {"other memory", notebook, HOUR, {0, 7, SAMPLED, 6, 60}, {SAMPLED, SAMPLED}},
        {"no counter", notebook, HOUR, {0, 7, SAMPLED, 5, 0}, {SAMPLED, SAMPLED}},
        {"no counter, under cron", notebook, MINUTE, {0, 7, 0, 5, 0}, {0, MINUTE + SAMPLED}},
        {"work between two looks", notebook, 2 * SECOND, {0, 7, 900, 5, 60}, {900, 900}},
        {"work 8 s ago", notebook, HOUR, {0, 7, 8000, 5, 60}, {8000, 8000}},
        {"it works", notebook, 2 * SECOND, {1, 7, 0, 5, 60}, {0, 0}},
        {"it worked", {90, 7, 0, 5, 60}, HOUR, notebook, {SAMPLED, SAMPLED}},
        {"no process, watched", empty, 2 * SECOND, empty, {2 * SECOND, 2 * SECOND}},
        {"no process, not watched", empty, HOUR, empty, {0, 0}},
        {"a process, and no samples", {0, 7, 0, 5, 0}, SECOND, {0, 7, 0, 5, 0}, {0, SECOND}},
        {"a MIG instance in use", instance, SECOND, instance, {NOT_MEASURED, NOT_MEASURED}},
        {"one that has been left", instance, SECOND, {NOT_MEASURED, 0, 0, 0, 0}, {0, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct gpu_look first = look(NULL, 1000 * (int64_t)HOUR, cases[i].first);
        struct idle_time idle = look(&first, cases[i].gap, cases[i].second).idle;
        if (idle.seen != cases[i].wanted.seen || idle.estimated != cases[i].wanted.estimated)
            fail_msg("%s: %jd seen, %jd estimated", cases[i].what, (intmax_t)idle.seen,
                     (intmax_t)idle.estimated);
    }
}

static int64_t idle_of(struct scratch *scratch, const char *traits, const char *column)
{
    standin_present(scratch, text_format(scratch->arena, "gpus 1 80 none H100\n%s", traits));
    json_t *rows = DPENGINE_JSON(scratch, "gpus", "-ojson");
    unlink(scratch_path(scratch, text_format(scratch->arena, "dpengine-looks.%u", geteuid())));
    return json_integer_at(rows, text_format(scratch->arena, "0.%s", column));
}

static void a_first_look_has_only_the_drivers_records(void **state)
{
    const struct {
        const char *traits;
        int64_t least;
    } cases[] = {
        {"", 14},
        {"gpu 0 worked 5\n", 5},
        {"gpu 0 busy 1\n", 0},
        {"gpu 0 no-samples\n", 0},
        {"gpu 0 accounting\ngpu 0 last-ended 10800\n", 10800},
        {"gpu 0 last-ended 10800\n", 14},
        {"gpu 0 accounting\n", 14},
        {"gpu 0 accounting\ngpu 0 last-ended 10800\ngpu 0 worked 5\n", 5},
        {"gpu 0 accounting\ngpu 0 last-ended 10800\nprocess 0 4194999 1 display\n", 14},
        {"gpu 0 accounting\ngpu 0 last-ended 10800\nprocess 0 4194999 1 compute\n", 14},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_in_range(idle_of(*state, cases[i].traits, "idle_for"), cases[i].least,
                        cases[i].least + 2);
}

// The stand-in has drawn 60 W since 1970.
static void another_users_look_of_hours_ago_counts(void **state)
{
    struct scratch *scratch = *state;
    int64_t then = clock_now_ms() - 3 * (int64_t)HOUR;
    scratch_write(scratch, "dpengine-looks.4242",
                  text_format(scratch->arena,
                              "{\"%s\": {\"at\": %jd, \"energy\": %jd, \"power\": 60000}}",
                              standin_uuid(scratch, 0), (intmax_t)then, (intmax_t)then * 60));
    scratch_write(scratch, "dpengine-looks.1", "{\"GPU");
    assert_in_range(idle_of(scratch, "", "idle_estimate"), 10800, 10900);
    assert_in_range(idle_of(scratch, "", "idle_for"), 14, 16);
    assert_in_range(idle_of(scratch, "gpu 0 joules 90000\n", "idle_estimate"), 14, 16);

    standin_present(scratch, "gpus 1 80 none H100\n");
    assert_contains(DPENGINE(scratch, "gpus").out, " ~3h");
    // The time before a hold is not its holder's.
    assert_status(DPENGINE(scratch, "plan", "--gpus=1", "--no-check"), 0);
    assert_in_range(json_integer_at(DPENGINE_JSON(scratch, "gpus", "-ojson"), "0.idle_estimate"), 0,
                    100);
}

static void a_look_that_has_overtaken_this_one_counts(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(
        scratch, "dpengine-looks.4242",
        text_format(scratch->arena, "{\"%s\": {\"at\": %jd, \"seen\": %d, \"estimated\": %d}}",
                    standin_uuid(scratch, 0), (intmax_t)clock_now_ms() + 4000, HOUR, HOUR));
    assert_in_range(idle_of(scratch, "", "idle_for"), 3600, 3620);
}

static void a_link_under_its_files_name_is_not_followed(void **state)
{
    struct scratch *scratch = *state;
    const char *name = text_format(scratch->arena, "dpengine-looks.%u", geteuid());
    assert_int_equal(symlink(scratch_write(scratch, "thesis", "mine"), scratch_path(scratch, name)),
                     0);
    assert_in_range(idle_of(scratch, "", "idle_for"), 14, 16);
    assert_string_equal(scratch_read(scratch, "thesis"), "mine");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gap_is_seen_estimated_or_lost),
        SCRATCH_TEST(a_first_look_has_only_the_drivers_records),
        SCRATCH_TEST(another_users_look_of_hours_ago_counts),
        SCRATCH_TEST(a_look_that_has_overtaken_this_one_counts),
        SCRATCH_TEST(a_link_under_its_files_name_is_not_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

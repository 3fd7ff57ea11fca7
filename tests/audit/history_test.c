// Questions about a past that is written straight into the store.
#include "store/checks.h"
#include "store/drains.h"
#include "store/events.h"
#include "tests/audit/history_ids.h"
#include "tests/support/test_store.h"

#define CLUSTER                                                                       \
    "hosts: [{names: a, gpus: {count: 4, uuids: [GPU-a0, GPU-a1, GPU-a2x, GPU-a3]}}," \
    " {names: b, gpus: {count: 4}}]"
#define PLAIN "hosts: [{names: 'a,b', gpus: {count: 4}}]"

struct stay {
    const char *user, *name, *cluster, *devices;
    int from_minute, to_minute;
    int exit_status, failed_task; // of a run that has an exit status
};

static void stay(struct scratch *scratch, struct stay stay)
{
    size_t tasks = (strlen(stay.devices) + 1) / strlen("a:0 ");
    const char *request =
        text_format(scratch->arena, "name: %s\njobs: [{name: j, tasks: %zu}]", stay.name, tasks);
    struct draft draft = test_store_draft(scratch, request, stay.cluster, stay.devices);
    struct store *store = test_store_open(scratch, stay.user, NULL);
    draft.recording.is_held_plan = false;
    test_store_world.milliseconds = (TEST_STORE_EPOCH + 60 * stay.from_minute) * 1000;
    int64_t id = test_store_record(store, &draft);
    test_store_world.milliseconds = (TEST_STORE_EPOCH + 60 * stay.to_minute) * 1000;
    const char *task = text_format(scratch->arena, "/job:j/replica:0/task:%d", stay.failed_task);
    test_store_finish(store, id, stay.exit_status, stay.exit_status ? task : NULL);
    store_close(store);
}

// From 03:00 UTC on. Two runs fail on a:2, and another elsewhere.
static int past_setup(void **state)
{
    test_store_setup(state);
    stay(*state, (struct stay){"ann", "first", CLUSTER, "a:0 a:1 a:2 b:0", 0, 60, 1, 2});
    stay(*state, (struct stay){"bob", "second", PLAIN, "a:2 a:1 a:0 b:1", 90, 120, 1, 0});
    stay(*state, (struct stay){"ann", "third", CLUSTER, "b:1 a:0 a:1 a:2", 130, 145, 1, 0});
    stay(*state, (struct stay){"bob", "good", PLAIN, "a:0", 150, 210, 0, 0});
    return 0;
}

#define PAST_TEST(test) cmocka_unit_test_setup_teardown(test, past_setup, scratch_teardown)

#define assert_csv(wanted, ...) \
    assert_string_equal(DPENGINE(*state, "history", "-o", "csv", __VA_ARGS__).out, wanted)

static void json_is_the_placements_view(void **state)
{
    struct scratch *scratch = *state;
    struct start shell = {.program = "sqlite3",
                          .arguments =
                              ARGUMENTS("-json", scratch->store, "SELECT * FROM placements")};
    json_t *view = outcome_json(scratch, program_run(scratch, shell));
    json_t *listed = DPENGINE_JSON(scratch, "history", "-o", "json");
    assert_int_equal(json_array_size(listed), 4);
    for (size_t i = 0; i < 4; i++) {
        json_t *row = json_array_get(view, i), *ours = json_array_get(listed, i);
        assert_true(json_number_value(json_at(row, "gpus")) ==
                    json_number_value(json_at(ours, "gpus")));
        json_object_set(row, "gpus", json_at(ours, "gpus")); // 4.0 there, and 4 here
        assert_true(json_equal(row, ours));
    }
}

static void filters_narrow_the_list(void **state)
{
    assert_ids("13", "--user", "ann");
    assert_ids("2", "--name", "second");
    assert_ids("123", "--host", "b,c[1-9]");
    assert_ids("23", "--host", "b", "--gpu", "1");
    assert_ids("1", "--gpu", "b:0");
    assert_ids("34", "--limit", "2");
    assert_ids("234", "--since", "2027-01-02T04:01Z");
    assert_ids("12", "--until", "2027-01-02T04:30Z");
    assert_ids("", "--name", "x' OR 1=1 --");
}

static void who_held_this_gpu_then(void **state)
{
    assert_ids("1", "--gpu", "a:2", "--at", "2027-01-02 03:30 UTC");
    assert_ids("", "--gpu", "a:2", "--at", "2027-01-02 04:15 UTC");
    // The second placement's cluster file had no UUIDs.
    assert_ids("2", "--gpu", "GPU-a2x", "--at", "2027-01-02T05:45+01:00");
    assert_ids("123", "--gpu", "GPU-a2");
    assert_ids("", "--gpu", "GPU-a");
    scratch_setenv(*state, "TZ", "EST5");
    assert_ids("1", "--gpu", "a:2", "--at", "2027-01-01 22:30");
}

static void with_no_evidence_the_card_with_fewest_good_runs_comes_first(void **state)
{
    assert_csv("kind,host,physical,uuid,failed_first,good_runs,blamed,suspected\n"
               "gpu,a,1,GPU-a1,0,0,0,0\n"
               "gpu,a,2,GPU-a2x,2,0,0,0\n"
               "host,b,,,1,0,0,0\n"
               "gpu,a,0,GPU-a0,0,1,0,0\n"
               "host,a,,,2,1,0,0\n",
               "--common", "1", "2", "3", "2");
}

// One run, in which b:3 hangs three times and a:2 times out first, and which is then cancelled.
static void evidence_outweighs_who_timed_out_first(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    struct draft draft =
        test_store_draft(*state, "name: h\njobs: [{name: j, tasks: 3}]", PLAIN, "a:2 b:2 b:3");
    draft.recording.is_held_plan = false;
    int64_t id = test_store_record(store, &draft);
    struct attempt_end end = {ATTEMPT_HUNG, 1, "/job:j/replica:0/task:0",
                              .suspected = {"b", NULL, 3}};
    for (uint32_t number = 0; number < 3;) {
        WRITE(store_end_attempt, store, id, &end);
        WRITE(store_start_attempt, store, id, &number);
    }
    end.outcome = ATTEMPT_CANCELLED;
    WRITE(store_end_run, store, id, &end);
    store_close(store);
    assert_csv("kind,host,physical,uuid,failed_first,good_runs,blamed,suspected\n"
               "gpu,b,3,,0,0,0,3\n"
               "host,b,,,0,0,0,3\n"
               "gpu,a,2,,3,0,0,0\n"
               "gpu,b,2,,0,0,0,0\n"
               "host,a,,,3,1,0,0\n",
               "--common", "5");
    assert_string_equal(
        scratch_sql(*state, "SELECT outcome, first_failed_task FROM placements WHERE id = 5"),
        "cancelled|\n");
    assert_contains(DPENGINE(*state, "history").out, "cancelled, exit 1");
}

static void a_killed_run_is_billed_until_it_was_last_known_to_live(void **state)
{
    struct store *store = test_store_open(*state, "kim", NULL);
    struct draft draft =
        test_store_draft(*state, "name: k\njobs: [{name: j, tasks: 2}]", PLAIN, "a:0 a:1");
    draft.recording.is_held_plan = false;
    int64_t id = test_store_record(store, &draft);
    test_store_world.milliseconds += 3600 * 1000;
    assert_true(store_keep_run_alive(store, id));
    test_store_world.milliseconds += 48 * 3600 * 1000;
    test_store_world.dead_run = draft.recording.run_identity;
    SUCCEED(store_begin_writing, store);
    SUCCEED(store_commit, store);
    store_close(store);
    assert_csv("user,placements,gpu_hours\nkim,1,2\n", "--usage", "--user", "kim");
    assert_string_equal(scratch_sql(*state, "SELECT ended_at, outcome, exit_status, blamed_host"
                                            " FROM attempts WHERE run_id = 5"),
                        "2027-01-02T07:30:00Z|failed||\n");
}

static void gpu_hours_count_only_the_period_asked_about(void **state)
{
    assert_csv("user,placements,gpu_hours\nann,2,5\nbob,2,3\n", "--usage");
    assert_csv("user,placements,gpu_hours\nann,1,2\nbob,1,1\n", "--usage", "--since",
               "2027-01-02T03:30Z", "--until", "2027-01-02T04:45:00.0Z");
}

static void the_trace_replays(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "eve", NULL);
    struct draft draft = test_store_draft(
        scratch,
        "name: '=a,b'\njobs: [{name: x, replicas: 2, share: 0.25, cpus: 1.5, model: [A100, H100]},"
        " {name: y, replicas: 2, colocate_with: x}, {name: ps, host_memory: 3GiB}]",
        PLAIN, "a:0 a:0 a:0 a:0 b:cpu");
    test_store_record(store, &draft);
    store_close(store);
    struct outcome trace = DPENGINE(scratch, "history", "--trace", "--since", "2027-01-02T05:40Z");
    assert_string_equal(trace.out,
                        "name,gpus,tasks,share,memory,cpus,host_memory,model,submit,duration\n"
                        "good,1,1,,,,,,0,3600\n"
                        "\"'=a,b/x\",1,1,0.25,,1.5,,A100|H100,3600,\n"
                        "\"'=a,b/x\",1,1,0.25,,1.5,,A100|H100,3600,\n"
                        "\"'=a,b/ps\",0,1,,,,3GiB,,3600,\n");
    scratch_write(scratch, "trace.csv", trace.out);
    scratch_write(scratch, "cluster.yaml", "hosts: [{names: a, gpus: {count: 1, model: H100}}]");
    json_t *replay =
        DPENGINE_JSON(scratch, "simulate", "trace.csv", "--cluster", "cluster.yaml", "-o", "json");
    assert_int_equal(json_integer_at(replay, "jobs.2.assignments.0.physical"), 0);
}

static void checks_show_a_gpus_measurements_over_time(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    for (int i = 0; i < 3; i++) {
        struct device_check check = {.device = {"a", i == 1 ? "GPU-a1" : "GPU-a0", i == 1},
                                     VERDICT_PASSED};
        LIST_ADD(scratch->arena, &check.findings,
                 (struct finding){"memory", "passed", 900 - i, "GB/s", NULL});
        LIST_ADD(scratch->arena, &check.findings, (struct finding){"ecc", "passed", 0, NULL, NULL});
        WRITE(store_add_checks, store, i, &(struct device_checks){&check, 1, 1});
        test_store_world.milliseconds += 1000;
    }
    store_close(store);
    assert_csv("checked_at,placement_id,host,physical,uuid,test,result,value,unit,detail\n"
               "2027-01-02T06:30:00Z,,a,0,GPU-a0,memory,passed,900,GB/s,\n"
               "2027-01-02T06:30:02Z,2,a,0,GPU-a0,memory,passed,898,GB/s,\n",
               "--checks", "--gpu", "GPU-a0", "--test", "memory");
    json_t *rows = DPENGINE_JSON(scratch, "history", "--checks", "--user", "bob", "-o", "json");
    assert_int_equal(json_array_size(rows), 2);
    assert_string_equal(json_text_at(rows, "1.test"), "ecc");
}

static void events_say_why_a_request_was_refused(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml",
                  "name: big\ncluster: {" PLAIN "}\njobs: [{name: j, tasks: 9}]");
    struct outcome refusal = DPENGINE(scratch, "plan", "job.yaml");
    assert_status(refusal, 3);
    json_t *events = DPENGINE_JSON(scratch, "history", "--events", "--name", "big", "-o", "json");
    assert_string_equal(json_text_at(events, "0.kind"), "refused");
    const char *detail = json_text_at(events, "0.detail");
    const char *cause = text_copy(scratch->arena, detail, strcspn(detail, "\n"));
    assert_contains(refusal.err, cause);
    assert_contains(DPENGINE(scratch, "history", "--events").out, cause);
}

static void a_table_fits_a_screen(void **state)
{
    for (int i = 0; i < 17; i++)
        stay(*state, (struct stay){"eve", "filler", PLAIN, "a:0", 300, 300, 0, 0});
    const char *table = DPENGINE(*state, "history").out;
    assert_null(strstr(table, "first"));
    assert_contains(table, "second");
    assert_contains(table, "failed, exit 1");
    assert_contains(table, "the newest 20");
    assert_contains(DPENGINE(*state, "history", "--limit", "30").out, "first");
}

static void bad_questions_are_refused(void **state)
{
    static const struct {
        const char *words[6], *message;
    } cases[] = {
        {{"history", "--at", "01/02/2027"}, "ambiguous"},
        {{"history", "--at", "now", "--since", "1h ago"}, "cannot go with"},
        {{"history", "--since", "1h ago", "--until", "2h ago"}, "later than"},
        {{"history", "--at", "2027-01-02", "03:00"}, "quotes around a time"},
        {{"history", "--usage", "--events"}, "cannot go with"},
        {{"history", "--usage", "--host", "a"}, "cannot go with"},
        {{"history", "--trace", "-o", "json"}, "always CSV"},
        {{"history", "--gpu", "0,1"}, "one GPU"},
        {{"history", "--common"}, "needs the placements"},
        {{"history", "--common", "1", "99"}, "no placement 99"},
        {{"diff", "1"}, "replaced no other"},
        {{"diff", "1", "second"}, "placement 2 of bob has that name"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = program_run(*state, (struct start){.arguments = cases[i].words});
        assert_status(outcome, 2);
        assert_contains(outcome.err, cases[i].message);
        assert_string_equal(outcome.out, "");
    }
}

// Each block of SQL in the manual, in the stock shell.
static void the_manuals_recipes_give_answers(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    struct draft draft =
        test_store_draft(scratch, "name: llama\njobs: [{name: trainer, tasks: 320}]",
                         "hosts: [{names: 'gpu[01-40]', gpus: {count: 8}}]", NULL);
    for (uint32_t i = 0; i < 320; i++)
        draft.placement.plan.jobs[0].devices[i] = (struct device){i / 8, (int16_t)(i % 8), i % 8};
    struct device_check check = {.device = {"gpu07", NULL, 3}, VERDICT_PASSED};
    LIST_ADD(scratch->arena, &check.findings,
             (struct finding){"memory", "passed", 900, "GB/s", NULL});
    LIST_ADD(scratch->arena, &draft.placement.checks, check);
    test_store_world.milliseconds = (TEST_STORE_EPOCH - 3600) * 1000;
    test_store_record(store, &draft);
    WRITE(store_add_refusal, store, "llama", &(struct error){.message = "too large"});
    store_close(store);

    int recipes = 0;
    const char *next = scratch_read(scratch, source_path(scratch, "docs/audit.md"));
    for (; (next = strstr(next, "```sql\n")); recipes++) {
        next += strlen("```sql\n");
        const char *sql = text_copy(scratch->arena, next, (size_t)(strstr(next, "```") - next));
        if (!*scratch_sql(scratch, sql))
            fail_msg("no rows from:\n%s", sql);
    }
    assert_true(recipes >= 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAST_TEST(json_is_the_placements_view),
        PAST_TEST(filters_narrow_the_list),
        PAST_TEST(who_held_this_gpu_then),
        PAST_TEST(with_no_evidence_the_card_with_fewest_good_runs_comes_first),
        PAST_TEST(evidence_outweighs_who_timed_out_first),
        PAST_TEST(a_killed_run_is_billed_until_it_was_last_known_to_live),
        PAST_TEST(gpu_hours_count_only_the_period_asked_about),
        PAST_TEST(the_trace_replays),
        PAST_TEST(checks_show_a_gpus_measurements_over_time),
        PAST_TEST(events_say_why_a_request_was_refused),
        PAST_TEST(a_table_fits_a_screen),
        PAST_TEST(bad_questions_are_refused),
        PAST_TEST(the_manuals_recipes_give_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// What `history` and `show` say of runs.
#include "store/runs.h"

#include "report/audit/history.h"
#include "tests/audit/history_ids.h"
#include "tests/support/capture.h"
#include "tests/support/test_store.h"

#define CLUSTER "hosts: [{names: a, gpus: {count: 8}}]"

static void place(struct scratch *scratch, struct store *store, int64_t run, struct attempt_end end)
{
    struct draft draft = test_store_draft(scratch, "{name: grid, jobs: [{name: j}]}", CLUSTER,
                                          text_format(scratch->arena, "a:%d", (int)run));
    draft.recording.is_held_plan = false;
    draft.recording.run_id = run;
    int64_t id = test_store_record(store, &draft);
    WRITE(store_end_run, store, id, &end);
}

// Lines 1 to 6 of a sweep, and a run that fails alone. The program cannot tell that the identity
// has died, since it is of another machine.
static int sweep_setup(void **state)
{
    test_store_setup(state);
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    for (uint32_t line = 1; line <= 6; line++) {
        struct run_row run = {.name = "grid",
                              .identity = "1/1/id 1 boot - - elsewhere",
                              .command = text_format(scratch->arena, "train --seed %u", line),
                              .sweep = line > 1,
                              .line = line};
        WRITE(store_accept_run, store, &run);
    }
    WRITE(store_set_run_log, store, 2, "/logs/2.log");
    test_store_world.milliseconds += 120000;
    place(scratch, store, 1, (struct attempt_end){.outcome = ATTEMPT_FINISHED});
    place(scratch, store, 2, (struct attempt_end){.outcome = ATTEMPT_FAILED, 3});
    place(scratch, store, 3, (struct attempt_end){.outcome = ATTEMPT_CANCELLED, 143});
    place(scratch, store, 4, (struct attempt_end){.outcome = ATTEMPT_TIMED_OUT, 124});
    WRITE(store_end_waiting_run, store, 5, RUN_WAS_NOT_PLACED, 125, "no room came", NULL);
    place(scratch, store, 0, (struct attempt_end){.outcome = ATTEMPT_HUNG, 1});
    store_close(store);
    return 0;
}

#define SWEEP_TEST(test) cmocka_unit_test_setup_teardown(test, sweep_setup, scratch_teardown)

static void failures_leave_out_what_was_cancelled_or_goes_on(void **state)
{
    assert_ids("1234567", "--runs");
    assert_ids("2457", "--failed");
    assert_ids("245", "--failed", "--sweep", "3");
    assert_ids("123456", "--sweep", "1");
    assert_ids("57", "--failed", "--limit", "2");
    assert_ids("4", "--failed", "--gpu", "a:4");
    assert_ids("", "--failed", "--user", "bob");
    assert_ids("6", "--runs", "--since", "2027-01-02T03:03Z");
    assert_contains(DPENGINE(*state, "history", "--sweep", "7").err, "not part of a sweep");
    assert_contains(DPENGINE(*state, "history", "--failed", "--usage").err, "cannot go with");
}

static void every_form_has_the_command_and_the_status(void **state)
{
    assert_contains(DPENGINE(*state, "history").out, "failed, exit 3       train --seed 2\n");
    assert_contains(DPENGINE(*state, "history", "--failed").out,
                    "not placed, exit 125  train --seed 5\n");
    assert_contains(DPENGINE(*state, "history", "--failed", "-o", "csv").out,
                    "\n2,grid,ann,login,2,failed,3,2027-01-02T03:00:00Z,2027-01-02T03:02:00Z,"
                    "2027-01-02T03:02:00Z,train --seed 2,2,1,/logs/2.log,,,\n");
    assert_contains(DPENGINE(*state, "show", "2").out,
                    "Command  train --seed 2\nRun      2 failed after 0s, with exit status 3; it "
                    "waited 2m; it is line 2 of sweep 1\nLog      /logs/2.log\n");
    json_t *shown = DPENGINE_JSON(*state, "show", "2", "-o", "json");
    assert_string_equal(json_text_at(shown, "command"), "train --seed 2");
    assert_int_equal(json_integer_at(shown, "exit_status"), 3);
    assert_contains(DPENGINE(*state, "show", "2", "--run", "-o", "csv").out, ",failed,3,");
}

static void the_rows_are_those_of_the_view(void **state)
{
    struct scratch *scratch = *state;
    struct start sqlite = {"sqlite3",
                           .arguments = ARGUMENTS("-json", scratch->store, "SELECT * FROM runs")};
    assert_true(json_equal(DPENGINE_JSON(scratch, "history", "--runs", "-o", "json"),
                           outcome_json(scratch, program_run(scratch, sqlite))));
}

static void a_run_with_no_placement_is_shown_too(void **state)
{
    struct outcome waiting = DPENGINE(*state, "show", "6");
    assert_status(waiting, 0);
    assert_contains(waiting.out, "grid: run 6 by ann on login, accepted 2027-01-02 03:00:00Z\n");
    assert_contains(waiting.out, "6 has been waiting for ");
    assert_contains(waiting.out, "dpengine cancel 6");
    assert_contains(DPENGINE(*state, "show", "5").out,
                    "5 was not placed after waiting 2m, with exit status 125; it is line 5 of "
                    "sweep 1\nReason   no room came\n");
    assert_string_equal(json_text_at(DPENGINE_JSON(*state, "show", "6", "-o", "json"), "run.state"),
                        "waiting");
    struct outcome export = DPENGINE(*state, "export", "6", "--to", "env");
    assert_status(export, 2);
    assert_contains(export.err, "run 6 (grid) is waiting for room");
    assert_contains(DPENGINE(*state, "show", "8").err, "there is no placement 8");
    assert_contains(DPENGINE(*state, "show", "5").out, "dpengine history --events");
    assert_contains(DPENGINE(*state, "show", "6", "-o", "csv").err, "add --run");
    assert_contains(DPENGINE(*state, "history").err, "--runs lists those too");
    assert_string_equal(DPENGINE(*state, "history", "--limit", "1").err, "");
}

static void the_name_of_a_refused_run_leads_to_its_refusal(void **state)
{
    scratch_write(*state, "job.yaml", "{name: big, gpus: none, jobs: [{name: j, device: gpu}]}");
    assert_status(DPENGINE(*state, "run", "job.yaml", "--", "true"), 125);
    struct outcome shown = DPENGINE(*state, "show", "big");
    assert_status(shown, 2);
    assert_contains(shown.err, "a request of that name was refused: job \"j\"");
    assert_null(strstr(DPENGINE(*state, "show", "other").err, "refused"));
}

static void a_trace_is_in_the_order_of_placing_and_not_of_ids(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    struct run_row run = {.name = "grid", .identity = "waiter"};
    WRITE(store_accept_run, store, &run);
    place(*state, store, 0, (struct attempt_end){.outcome = ATTEMPT_FINISHED});
    test_store_world.milliseconds += 77000;
    place(*state, store, run.id, (struct attempt_end){.outcome = ATTEMPT_FINISHED});
    store_close(store);
    assert_contains(DPENGINE(*state, "history", "--trace").out, ",77,");
}

static void a_commands_secrets_are_in_no_output(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml", "{name: a, gpus: none, jobs: [{name: j}]}");
    assert_status(DPENGINE(scratch, "run", "job.yaml", "--", "false", "--api-key", "hunter22"), 1);
    const struct outcome outcomes[] = {
        DPENGINE(scratch, "history"),
        DPENGINE(scratch, "history", "--failed", "-o", "csv"),
        DPENGINE(scratch, "show", "1"),
        DPENGINE(scratch, "show", "1", "-o", "json"),
    };
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        assert_contains(outcomes[i].out, "false --api-key '<withheld>'");
        assert_null(strstr(outcomes[i].out, "hunter22"));
    }
}

static void a_table_of_80_columns_keeps_the_status_and_a_commands_end(void **state)
{
    struct capture *capture = *state;
    capture->terminal.width = 80;
    struct history_format format = {FORM_TABLE, .now = TEST_STORE_EPOCH + 45000};
    struct placement_row placement = {
        .id = 12345,
        .name = "a-name-of-some-length",
        .user = "annabelle",
        .created_at = TEST_STORE_EPOCH,
        .ended_at = format.now,
        .end_reason = "finished",
        .outcome = "failed",
        .exit_status = 137,
        .command = "python experiments/train.py --config configs/large.yaml --seed 17"};
    report_placement_history(capture->arena, &capture->terminal, format,
                             &(struct placement_rows){&placement, 1, 1});
    assert_string_equal(
        capture_take(capture),
        "   ID  NAME        USER       CREATED       STATE     COMMAND\n"
        "12345  a-name-of…  annabelle  01-02 03:00Z  exit 137  python e…ge.yaml --seed 17\n");
}

static void figures_have_no_exponent(void **state)
{
    static const struct {
        double value;
        const char *table, *data;
    } cases[] = {
        {4e-06, "0.000004", "0.000004"}, {0, "0", "0"},
        {0.99996, "1", "0.99996"},       {-1.23456e-5, "-0.00001235", "-0.0000123456"},
        {999.96, "1000", "999.96"},      {2e15, "2000000000000000", "2000000000000000"},
    };
    struct capture *capture = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (enum form form = FORM_TABLE; form <= FORM_CSV; form++) {
            struct text text = {.arena = capture->arena};
            struct output_cell cell = cell_real(cases[i].value);
            cell_spell(&text, &cell, form);
            assert_string_equal(text.bytes, form == FORM_TABLE ? cases[i].table : cases[i].data);
        }
    }
}

static void usage_gives_a_moment_in_decimals_and_leaves_out_examples(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    const char *clusters[] = {CLUSTER, "example: true\n" CLUSTER};
    for (size_t i = 0; i < COUNT_OF(clusters); i++) {
        struct draft draft =
            test_store_draft(scratch, "{name: a, jobs: [{name: j}]}", clusters[i], "a:0");
        int64_t id = test_store_record(store, &draft);
        test_store_world.milliseconds += 15;
        WRITE(store_end, store, id, "released", NULL);
    }
    store_close(store);
    assert_contains(DPENGINE(scratch, "history", "--usage").out, "1      <0.01\n");
    assert_contains(DPENGINE(scratch, "history", "--usage", "-o", "csv").out, "ann,1,0.000004\n");
    assert_string_equal(scratch_sql(scratch, "SELECT sum(jobs) FROM demand"), "1\n");
    assert_string_equal(scratch_sql(scratch, "SELECT example FROM placements"), "0\n1\n");
    const char *first_job = strstr(DPENGINE(scratch, "history", "--trace").out, "\na,");
    assert_null(strstr(first_job + 1, "\na,"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWEEP_TEST(failures_leave_out_what_was_cancelled_or_goes_on),
        SWEEP_TEST(every_form_has_the_command_and_the_status),
        SWEEP_TEST(the_rows_are_those_of_the_view),
        SWEEP_TEST(a_run_with_no_placement_is_shown_too),
        TEST_STORE_TEST(a_trace_is_in_the_order_of_placing_and_not_of_ids),
        SCRATCH_TEST(the_name_of_a_refused_run_leads_to_its_refusal),
        SCRATCH_TEST(a_commands_secrets_are_in_no_output),
        CAPTURE_TEST(a_table_of_80_columns_keeps_the_status_and_a_commands_end),
        CAPTURE_TEST(figures_have_no_exponent),
        TEST_STORE_TEST(usage_gives_a_moment_in_decimals_and_leaves_out_examples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

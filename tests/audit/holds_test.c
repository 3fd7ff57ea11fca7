// status, release, drain and resume.
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "tests/support/standin.h"
#include "tests/support/test_store.h"

#define CLUSTER "hosts: [{names: 'n[1-3]', gpus: {count: 2}}]"

static struct outcome plan(struct scratch *scratch, const char *name, int tasks)
{
    const char *request =
        text_format(scratch->arena,
                    "name: %s\ncluster: {" CLUSTER "}\njobs: [{name: j, tasks: %d}]", name, tasks);
    return program_run(scratch,
                       (struct start){.arguments = ARGUMENTS("plan", "-"), .input = request});
}

// "state devices" of each row.
static const char *status_of(struct scratch *scratch)
{
    json_t *rows = DPENGINE_JSON(scratch, "status", "-o", "json");
    struct text text = {.arena = scratch->arena};
    for (size_t i = 0; i < json_array_size(rows); i++)
        text_add_format(&text, "%s %s\n", json_text_at(json_array_get(rows, i), "state"),
                        json_text_at(json_array_get(rows, i), "devices"));
    return text_string(&text);
}

static void questions_and_mistakes_make_no_store(void **state)
{
    assert_contains(DPENGINE(*state, "status").err, "there is no store at");
    assert_string_equal(DPENGINE(*state, "status").out, "Nothing is held.\n");
    assert_string_equal(DPENGINE(*state, "history", "-o", "json").out, "[]\n");
    assert_status(DPENGINE(*state, "resume", "n1"), 0);
    assert_status(DPENGINE(*state, "release", "1"), 2);
    assert_status(DPENGINE(*state, "drain", "n1"), 2);
    assert_status(DPENGINE(*state, "drain", "n1", "n[2-", "--reason", "x"), 2);
    assert_status(DPENGINE(*state, "drain", "n1:256", "--reason", "x"), 2);
    assert_status(DPENGINE(*state, "drain", "n1:", "--reason", "x"), 2);
    assert_status(DPENGINE(*state, "drain", "n[1-2]:GPU-x", "--reason", "x"), 2);
    assert_null(scratch_read(*state, "placements.db"));
}

static void release_frees_and_may_be_repeated(void **state)
{
    assert_status(plan(*state, "p", 5), 0);
    assert_string_equal(status_of(*state), "held n[1-2]:0-1 n3:0\n");
    assert_status(plan(*state, "q", 2), 3);
    assert_status(DPENGINE(*state, "release", "p", "nonesuch"), 2);
    assert_contains(DPENGINE(*state, "release", "p", "1").out, "Released placement 1");
    assert_contains(DPENGINE(*state, "release", "p").out, "already ended");
    assert_string_equal(status_of(*state), "");
    assert_status(plan(*state, "q", 6), 0);
    assert_string_equal(scratch_sql(*state, "SELECT kind FROM events"),
                        "placed\nrefused\nreleased\nplaced\n");
}

static void anothers_placement_needs_force_which_is_recorded(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "someone-else", NULL);
    struct draft draft = test_store_draft(scratch, "name: p\njobs: [{name: j}]", CLUSTER, "n1:0");
    test_store_record(store, &draft);
    store_close(store);

    scratch_setenv(scratch, "USER", "someone-else");
    scratch_setenv(scratch, "LOGNAME", "someone-else");
    struct outcome refusal = DPENGINE(scratch, "release", "1");
    assert_status(refusal, 2);
    assert_contains(refusal.err, "belongs to someone-else");
    assert_status(plan(scratch, "p", 6), 3);
    assert_status(DPENGINE(scratch, "release", "1", "--force"), 0);
    assert_string_equal(scratch_sql(scratch, "SELECT detail FROM events WHERE kind = 'forced'"
                                             " AND placement_id = 1 AND user <> 'someone-else'"),
                        "released with --force, though it belongs to someone-else\n");
}

static void a_live_run_needs_force_and_shows_in_other_stores(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    struct process run = DPENGINE_START(scratch, "run", "--gpus", "1", "--no-check", "--", "sh",
                                        "-c", "echo up; exec sleep 120");
    scratch_await(scratch, run.out_path, "up");
    assert_contains(status_of(scratch), "running ");
    json_t *elsewhere = DPENGINE_JSON(scratch, "status", "--db", "other.db", "-o", "json");
    assert_string_equal(json_text_at(elsewhere, "0.detail"), "in another store");

    struct outcome refusal = DPENGINE(scratch, "release", "1");
    assert_status(refusal, 2);
    assert_contains(refusal.err, "has live processes");
    assert_status(DPENGINE(scratch, "release", "1", "--force"), 0);
    assert_contains(status_of(scratch), "running "); // its lease still keeps the GPU
    kill(run.pid, SIGTERM);
    program_wait(scratch, run);
    assert_string_equal(scratch_sql(scratch, "SELECT end_reason, exit_status FROM placements"),
                        "released|143\n");
}

static void status_names_processes_that_no_hold_accounts_for(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    scratch_write(scratch, "job.yaml", "name: p\njobs: [{name: j, device: 'gpu:1'}]");
    assert_status(DPENGINE(scratch, "plan", "job.yaml", "--no-check"), 0);
    // No real process can have these ids.
    standin_present(scratch, STANDIN_BRIDGED
                    "process 1 4194991 100 compute\n"
                    "process 2 4194992 1024 compute\nprocess 3 4194993 100 display\n");
    json_t *rows = DPENGINE_JSON(scratch, "status", "-o", "json");
    assert_int_equal(json_array_size(rows), 2);
    assert_string_equal(json_text_at(rows, "1.state"), "busy");
    assert_contains(json_text_at(rows, "1.devices"), ":2");
    assert_string_equal(json_text_at(rows, "1.detail"), "process 4194992, 1GiB");

    standin_present(scratch, STANDIN_BRIDGED "nvml-error 18\n");
    struct outcome outcome = DPENGINE(scratch, "status");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "held");
    assert_contains(outcome.err, "warning");
}

static void drains_keep_plans_off_until_they_are_lifted(void **state)
{
    assert_status(DPENGINE(*state, "drain", "n[1-2]:1", "n3", "--reason", "hot"), 0);
    assert_string_equal(status_of(*state), "drained n[1-2]:1\ndrained n3\n");
    assert_status(plan(*state, "p", 3), 3);
    assert_status(plan(*state, "p", 2), 0);
    assert_string_equal(scratch_sql(*state, "SELECT host, physical FROM assignments"),
                        "n1|0\nn2|0\n");

    struct outcome outcome = DPENGINE(*state, "resume", "n3:0");
    assert_string_equal(outcome.out, "Nothing to resume.\n");
    assert_contains(outcome.err, "n3 is still drained");
    assert_string_equal(DPENGINE(*state, "resume", "n2,n3").out,
                        "Resumed n2:1, drained for: hot\nResumed n3, drained for: hot\n");
    assert_status(plan(*state, "p", 5), 0);
    json_t *events = DPENGINE_JSON(*state, "history", "--events", "--gpu", "n3:1", "-o", "json");
    assert_int_equal(json_array_size(events), 2);
    assert_string_equal(json_text_at(events, "1.kind"), "resumed");
}

static void a_drain_tells_of_holders_and_of_names_never_seen(void **state)
{
    assert_status(plan(*state, "p", 1), 0);
    assert_string_equal(DPENGINE(*state, "drain", "n1:1", "--reason", "x").err, "");
    const char *notices = DPENGINE(*state, "drain", "n1,m1", "--reason", "x").err;
    assert_contains(notices, "placement 1 (p,");
    assert_contains(notices, "no placement has used m1 yet");

    struct start full = {.arguments = ARGUMENTS("drain", "m2", "--reason", "x"),
                         .output_fd = open("/dev/full", O_WRONLY | O_CLOEXEC)};
    assert_contains(program_run(*state, full).err, "No space left");
    close(full.output_fd);
}

static void this_machines_gpu_is_drained_by_uuid_or_as_localhost(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    const char *by_uuid = text_format(scratch->arena, "localhost:%s", standin_uuid(scratch, 0));
    assert_status(DPENGINE(scratch, "drain", by_uuid, "localhost:1", "--reason", "x"), 0);
    scratch_write(scratch, "job.yaml", "name: p\njobs: [{name: j, tasks: 2}]");
    assert_status(DPENGINE(scratch, "plan", "job.yaml", "--no-check"), 0);
    assert_string_equal(scratch_sql(scratch, "SELECT physical FROM assignments"), "2\n3\n");

    const char *other = text_format(scratch->arena, "localhost:%s", standin_uuid(scratch, 1));
    assert_status(DPENGINE(scratch, "resume", by_uuid, other), 0);
    assert_null(strstr(status_of(scratch), "drained"));
}

static void drained_hosts_fold_in_order_of_their_numbers(void **state)
{
    assert_status(DPENGINE(*state, "drain", "n[8-11]", "--reason", "x"), 0);
    assert_string_equal(status_of(*state), "drained n[8-11]\n");
}

static struct outcome plan_on(struct scratch *scratch, const char *name, const char *hosts)
{
    const char *request = text_format(
        scratch->arena,
        "name: %s\ncluster: {hosts: [{names: '%s', gpus: {count: 1}}]}\njobs: [{name: j}]", name,
        hosts);
    return program_run(scratch,
                       (struct start){.arguments = ARGUMENTS("plan", "-"), .input = request});
}

static void a_host_is_the_same_in_any_case_and_without_its_domain(void **state)
{
    struct scratch *scratch = *state;
    assert_status(plan_on(scratch, "p", "n1.lab.example"), 0);
    assert_status(plan_on(scratch, "q", "N1"), 3);
    assert_status(plan_on(scratch, "q", "n1.other.example"), 0);
    assert_int_equal(
        json_array_size(DPENGINE_JSON(scratch, "history", "--gpu", "n1:0", "-o", "json")), 2);
    assert_status(DPENGINE(scratch, "release", "q"), 0);

    assert_status(plan_on(scratch, "p", "n0,N1"), 0);
    assert_int_equal(json_array_size(DPENGINE_JSON(scratch, "diff", "p", "-o", "json")), 0);
    assert_string_equal(
        json_text_at(DPENGINE_JSON(scratch, "history", "--common", "1", "3", "-o", "json"),
                     "0.kind"),
        "gpu");
    assert_status(plan_on(scratch, "q", "n1.lab.example"), 3);
    assert_status(plan_on(scratch, "r", "n4.lab.example"), 0);
    assert_status(DPENGINE(scratch, "drain", "n4", "--reason", "x"), 0);
    assert_contains(plan_on(scratch, "r", "n4,n5").out, " n4:0 ");
    assert_contains(DPENGINE(scratch, "show", "r").out, " n4:0 ");
    assert_status(DPENGINE(scratch, "resume", "n4"), 0);
    assert_status(DPENGINE(scratch, "release", "r"), 0);

    assert_status(DPENGINE(scratch, "drain", "n2.lab.example,n2-b,n3", "--reason", "x"), 0);
    assert_status(plan_on(scratch, "q", "n2,n3.lab.example"), 3);
    assert_status(DPENGINE(scratch, "resume", "n2,n3.lab.example"), 0);
    assert_string_equal(status_of(scratch), "held N1:0\ndrained n2-b\n");
}

static void a_reason_stays_text(void **state)
{
    const char *reason = "=1+1 \x1b[2J'; DROP TABLE drain; --\nnext";
    assert_contains(DPENGINE(*state, "drain", "n1", "--reason", reason).out, "\\x1b[2J");
    assert_contains(DPENGINE(*state, "status").out, "\\x1b[2J'; DROP TABLE drain; --\\nnext");
    assert_null(strchr(DPENGINE(*state, "history", "--events").out, '\x1b'));
    assert_contains(DPENGINE(*state, "status", "-o", "csv").out, "\"'=1+1");
    assert_string_equal(json_text_at(DPENGINE_JSON(*state, "status", "-o", "json"), "0.detail"),
                        reason);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_STORE_TEST(questions_and_mistakes_make_no_store),
        TEST_STORE_TEST(release_frees_and_may_be_repeated),
        TEST_STORE_TEST(anothers_placement_needs_force_which_is_recorded),
        TEST_STORE_TEST(a_live_run_needs_force_and_shows_in_other_stores),
        TEST_STORE_TEST(status_names_processes_that_no_hold_accounts_for),
        TEST_STORE_TEST(drains_keep_plans_off_until_they_are_lifted),
        TEST_STORE_TEST(a_drain_tells_of_holders_and_of_names_never_seen),
        TEST_STORE_TEST(this_machines_gpu_is_drained_by_uuid_or_as_localhost),
        TEST_STORE_TEST(drained_hosts_fold_in_order_of_their_numbers),
        TEST_STORE_TEST(a_host_is_the_same_in_any_case_and_without_its_domain),
        TEST_STORE_TEST(a_reason_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Held plans and drains across stores and users, and hosts that only seem to be the same.
#include <sys/stat.h>

#include "os/clock.h"
#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"
#include "tests/support/test_store.h"
#include "workflow/holds/lease_file.h"
#include "workflow/holds/marker.h"

#define PLAN(store, file) "plan", "--db", store, file, ON_BOX
#define RUN(store, gpus) "run", "--db", store, "--gpus", gpus, ON_BOX

static void write_request(struct scratch *scratch, const char *name, int gpus, const char *more)
{
    scratch_write(scratch, text_format(scratch->arena, "%s.yaml", name),
                  text_format(scratch->arena, "name: %s\njobs: [{name: w, tasks: %d}]\n%s", name,
                              gpus, more));
}

// How many GPUs a new store could have.
static int free_gpus(struct scratch *scratch)
{
    for (int gpus = 4; gpus; gpus--) {
        write_request(scratch, "probe", gpus, "");
        if (DPENGINE(scratch, PLAN("probe.db", "probe.yaml"), "--dry-run").status == 0)
            return gpus;
    }
    return 0;
}

static void a_held_plan_binds_other_stores_until_it_ends(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "train", 3, "");
    for (int i = 0; i < 2; i++)
        assert_status(DPENGINE(scratch, PLAN("a.db", "train.yaml")), 0);
    assert_int_equal(free_gpus(scratch), 1);
    struct outcome refused = DPENGINE(scratch, RUN("b.db", "2"), "--", "true");
    assert_status(refused, 125);
    assert_contains(refused.err, "held plan \"train\" in another store");
    assert_contains(DPENGINE(scratch, "status", "--db", "b.db").out, "held");
    assert_status(DPENGINE(scratch, "release", "--db", "a.db", "train"), 0);
    assert_string_equal(shell(scratch, "ls -A | grep -c dpengine").out, "0\n");

    // A cleaner's work is undone by the next plan, and a deleted store holds nothing.
    assert_status(DPENGINE(scratch, PLAN("a.db", "train.yaml")), 0);
    assert_status(shell(scratch, "rm dpengine.*"), 0);
    assert_status(DPENGINE(scratch, RUN("a.db", "1"), "--", "true"), 0);
    assert_int_equal(free_gpus(scratch), 1);
    assert_status(shell(scratch, "rm a.db*"), 0);
    assert_int_equal(free_gpus(scratch), 4);
}

static void plans_of_four_stores_at_once_get_four_gpus_though_the_lock_is_stuck(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "one", 1, "");
    program_start(
        scratch, (struct start){.program = "flock", .arguments = ARGUMENTS(".", "sh", "-c", HOLD)});
    assert_eventually(shell(scratch, "flock -n . true").status != 0);
    struct process plans[4];
    for (int i = 0; i < 4; i++)
        plans[i] = DPENGINE_START(
            scratch, PLAN(text_format(scratch->arena, "%d.db", i), "one.yaml"), "-o", "json");
    int gpus = 0;
    for (int i = 0; i < 4; i++)
        gpus |= 1 << json_integer_at(outcome_json(scratch, program_wait(scratch, plans[i])),
                                     "assignments.0.physical");
    assert_int_equal(gpus, 15);
}

static struct outcome as_user(struct scratch *scratch, int uid, const char *arguments)
{
    return shell(scratch, text_format(scratch->arena,
                                      "umask 077; setpriv --reuid %d --regid %d --clear-groups "
                                      "./program %s --db %d/store.db",
                                      uid, uid, arguments, uid));
}

static void one_user_resumes_and_releases_what_another_cannot_be_made_to_remove(void **state)
{
    struct scratch *scratch = *state;
    enum { ADA = 60001, BO = 60002 };
    write_request(scratch, "train", 3, "");
    shell(scratch,
          text_format(scratch->arena, "cp '%s' program; chmod a+rx program *.yaml; chmod 1777 .",
                      scratch->program));
    if (as_user(scratch, ADA, "status").status != 0)
        skip(); // only root can be other users
    const char *plan = "plan train.yaml --cluster box.yaml --no-check";
    assert_status(as_user(scratch, ADA, "drain localhost:0 --reason fan"), 0);
    assert_status(as_user(scratch, ADA, plan), 0);
    assert_int_equal(free_gpus(scratch), 0);
    assert_status(as_user(scratch, BO, plan), 3);
    assert_contains(as_user(scratch, BO, "status").out, "fan");

    assert_contains(as_user(scratch, BO, "resume 0").out, "drained for: fan");
    assert_int_equal(free_gpus(scratch), 1);
    assert_status(as_user(scratch, BO, "release 60001/train"), 2);
    assert_status(as_user(scratch, BO, "release 60001/train --force"), 0);
    assert_int_equal(free_gpus(scratch), 4);
    assert_contains(as_user(scratch, ADA, "export train --to slurm").err, "has ended");
    assert_string_equal(as_user(scratch, ADA, "status").out, "Nothing is held.\n");
    assert_contains(as_user(scratch, ADA, "history --events").out, "by 60002, from another store");
    assert_status(as_user(scratch, BO, "status"), 0);
    assert_string_equal(shell(scratch, "ls -A | grep -c dpengine").out, "0\n");
}

static void files_that_are_no_markers_are_passed_over(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "dpengine.drain-1-cutcut", "{\"kind\":\"drain\",\"key\":\"1\"");
    scratch_write(
        scratch, "dpengine.drain-1-unsaid",
        "{\"kind\":\"drain\",\"key\":\"1\",\"id\":0,\"since\":1,\"expires_at\":0,\"physical\":0}");
    assert_status(shell(scratch, "n=dpengine.hold-1-00000; mkfifo ${n}1; mkdir ${n}2; "
                                 "ln -s box.yaml ${n}3; truncate -s 1G ${n}4"),
                  0);
    assert_int_equal(free_gpus(scratch), 4);
}

// Opening and closing a store would drop SQLite's locks on it.
static void a_store_among_the_markers_is_not_opened_as_one(void **state)
{
    (void)state;
    assert_true(marker_is_file_name("dpengine.hold-5767ffafbb7f3f3d-aB3xYz"));
    const char *others[] = {"dpengine.db", "dpengine.db-journal", "dpengine.db-aB3xYz",
                            "dpengine.lab-2027-01.db", "dpengine."};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(marker_is_file_name(others[i]));
}

// A copy has the same ids and times, as do two new stores that plan in the same millisecond.
static void a_copy_of_a_store_is_another_store(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "train", 2, "");
    assert_status(DPENGINE(scratch, "drain", "--db", "a.db", "localhost:0", "--reason", "fan"), 0);
    assert_status(DPENGINE(scratch, PLAN("a.db", "train.yaml")), 0);
    assert_status(shell(scratch, "cp a.db copy.db"), 0);
    assert_status(DPENGINE(scratch, "release", "--db", "copy.db", "train"), 0);
    assert_int_equal(free_gpus(scratch), 1);
    assert_status(DPENGINE(scratch, RUN("copy.db", "2"), "--", "true"), 125);
}

static void a_moved_store_keeps_its_holds(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "train", 3, "");
    assert_status(DPENGINE(scratch, PLAN("a.db", "train.yaml")), 0);
    // The second is a move to another file system.
    const char *moves[][2] = {{"mv a.db b.db", "b.db"}, {"cp b.db c.db && rm b.db", "c.db"}};
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        assert_status(shell(scratch, moves[i][0]), 0);
        assert_null(strstr(DPENGINE(scratch, "status", "--db", moves[i][1]).out, "another store"));
        assert_int_equal(free_gpus(scratch), 1);
        assert_string_equal(shell(scratch, "ls -A | grep -c dpengine").out, "1\n");
    }
    assert_status(DPENGINE(scratch, "release", "--db", "c.db", "train"), 0);
    assert_int_equal(free_gpus(scratch), 4);
}

static void a_plan_released_from_another_store_is_held_until_its_run_ends(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "train", 4, "");
    assert_status(DPENGINE(scratch, PLAN("a.db", "train.yaml")), 0);
    struct process run = DPENGINE_START(scratch, "run", "--db", "a.db", "train.yaml", ON_BOX, "--",
                                        "sh", "-c", HOLD);
    scratch_await(scratch, run.out_path, "got");
    const char *ref =
        text_format(scratch->arena, "%s/train", lease_file_owner(scratch->arena, getuid()));
    assert_status(DPENGINE(scratch, "release", "--db", "b.db", ref), 0);
    assert_status(DPENGINE(scratch, RUN("a.db", "1"), "--", "true"), 125);
    scratch_write(scratch, "end", "");
    assert_status(program_wait(scratch, run), 0);
    assert_status(DPENGINE(scratch, RUN("a.db", "4"), "--", "true"), 0);
}

static void markers_have_the_bit_that_systemd_tmpfiles_spares(void **state)
{
    struct scratch *scratch = *state;
    assert_status(DPENGINE(scratch, "drain", "localhost:0", "--reason", "fan"), 0);
    assert_string_equal(shell(scratch, "stat -c %a dpengine.*").out, "1644\n");
}

static void a_drain_by_index_follows_the_gpu(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    assert_status(DPENGINE(scratch, "drain", "--db", "a.db", "2", "--reason", "fan"), 0);
    scratch_write(scratch, "shifted.yaml",
                  text_format(scratch->arena,
                              "hosts: [{names: localhost, gpus: {count: 1, uuids: [%s]}}]\n",
                              standin_uuid(scratch, 2)));
    write_request(scratch, "one", 1, "");
    for (const char *const *store = ARGUMENTS("a.db", "b.db"); *store; store++)
        assert_status(DPENGINE(scratch, "plan", "one.yaml", "--cluster", "shifted.yaml",
                               "--dry-run", "--db", *store),
                      3);
}

static void a_drain_names_a_gpu_that_exists(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    const char *wrong[] = {"9",      "localhost:9",  "0,1",
                           "cuda:0", "GPU-deadbeef", "localhost:GPU-deadbeef"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_status(DPENGINE(scratch, "drain", wrong[i], "--reason", "x"), 2);
    assert_null(scratch_read(scratch, scratch->store));
    assert_status(DPENGINE(scratch, "drain", "0", standin_uuid(scratch, 2), "--reason", "x"), 0);
    assert_int_equal(free_gpus(scratch), 2);
    assert_status(DPENGINE(scratch, "resume", standin_uuid(scratch, 2)), 0);
    assert_int_equal(free_gpus(scratch), 3);
}

static void a_waiter_that_cannot_start_keeps_no_gpu_idle(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "endless", 1, "");
    assert_status(DPENGINE(scratch, PLAN("a.db", "endless.yaml")), 0);
    struct process waiter = DPENGINE_START(scratch, RUN("b.db", "4"), "--wait", "--", "true");
    scratch_await(scratch, waiter.err_path, "waiting for room");
    assert_status(DPENGINE(scratch, RUN("c.db", "3"), "--", "true"), 0);
    assert_status(DPENGINE(scratch, "drain", "--db", "a.db", "3", "--reason", "fan"), 0);
    assert_status(DPENGINE(scratch, "release", "--db", "a.db", "endless"), 0);
    assert_status(DPENGINE(scratch, RUN("c.db", "3"), "--", "true"), 0);
    assert_status(DPENGINE(scratch, "resume", "--db", "c.db", "3"), 0);
    assert_status(program_wait(scratch, waiter), 0);
}

static void memory_in_use_beyond_a_share_is_not_given_out(void **state)
{
    struct scratch *scratch = *state;
    const char *gpu = "gpus 1 81920 none NVIDIA A100 80GB PCIe\n";
    standin_present(scratch, gpu);
    scratch_write(scratch, "small.yaml", "name: small\njobs: [{name: w, share: 0.1}]\n");
    assert_status(DPENGINE(scratch, "plan", "small.yaml", "--no-check"), 0);
    standin_present(scratch,
                    text_format(scratch->arena, "%sprocess 0 %d 79872 compute\n", gpu, getpid()));
    struct outcome refused =
        DPENGINE(scratch, "run", "--gpus", "1", "--share", "0.5", "--no-check", "--", "true");
    assert_status(refused, 125);
    assert_contains(refused.err, "use 78GiB, though only 8GiB is held");
    assert_contains(DPENGINE(scratch, "status").out, "busy");
}

static void a_sqlite3_reader_does_not_keep_a_finished_runs_gpus(void **state)
{
    struct scratch *scratch = *state;
    struct process run = DPENGINE_START(scratch, RUN("a.db", "4"), "--", "sh", "-c", HOLD);
    scratch_await(scratch, run.out_path, "got");
    program_start(
        scratch,
        (struct start){.program = "sqlite3",
                       .arguments = ARGUMENTS(
                           "a.db", ".timeout 60000", "BEGIN", "SELECT count(*) FROM placements",
                           (".shell sh -c 'echo open >reader; " UNTIL("close") "'"))});
    scratch_await(scratch, "reader", "open");
    scratch_write(scratch, "end", "");
    assert_status(DPENGINE(scratch, RUN("b.db", "4"), "--wait=60s", "--", "true"), 0);
    scratch_write(scratch, "close", "");
    assert_status(program_wait(scratch, run), 0);
}

static void after_a_restore_a_run_ends_no_other_placement(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "later", 1, "");
    assert_status(DPENGINE(scratch, RUN(scratch->store, "1"), "--", "true"), 0);
    assert_true(scratch_read(scratch, "placements.db-journal"));
    scratch_sql(scratch, ".backup copy.db");
    struct process run = DPENGINE_START(scratch, RUN(scratch->store, "1"), "--", "sh", "-c", HOLD);
    scratch_await(scratch, run.out_path, "got");
    scratch_sql(scratch, ".restore copy.db");
    assert_status(DPENGINE(scratch, PLAN(scratch->store, "later.yaml")), 0);
    scratch_write(scratch, "end", "");
    assert_contains(program_wait(scratch, run).err, "has lost this run's placement");
    assert_string_equal(scratch_sql(scratch, "select count(*) from events where kind = 'finished'"),
                        "1\n");
}

static void a_name_is_replaced_only_on_its_own_cluster(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "train", 1, "");
    const struct {
        const char *name, *hosts;
        int status;
        const char *held;
    } steps[] = {
        {"name: east", "'node[1-2]'", 0, "1\n"},
        {"name: west", "node1", 0, "1,2\n"},
        {"", "other", 0, "1,2,3\n"},
        {"name: east", "node2", 0, "2,3,4\n"}, // the host that it held has left the file
        {"", "n1.a", 0, "2,3,4,5\n"},
        {"", "n1.b", 0, "2,3,4,5,6\n"},
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        scratch_write(scratch, "c.yaml",
                      text_format(scratch->arena, "%s\nhosts: [{names: %s, gpus: {count: 1}}]\n",
                                  steps[i].name, steps[i].hosts));
        assert_status(DPENGINE(scratch, "plan", "train.yaml", "--cluster", "c.yaml"),
                      steps[i].status);
        assert_string_equal(
            scratch_sql(scratch, "select group_concat(id) from placements where ended_at is null"),
            steps[i].held);
    }
    scratch_write(scratch, "c.yaml", "hosts: [{names: node1, gpus: {count: 1}}]\n");
    write_request(scratch, "second", 1, "");
    assert_status(DPENGINE(scratch, "plan", "second.yaml", "--cluster", "c.yaml"), 3);
}

static void become_machine(struct scratch *scratch, const char *name, char digit)
{
    scratch_write(scratch, text_format(scratch->arena, "%s/etc/machine-id", name),
                  text_format(scratch->arena, "%c%031d\n", digit, 0));
    scratch_setenv(scratch, "DPENGINE_FSROOT", scratch_path(scratch, name));
    scratch_setenv(scratch, "DPENGINE_CLAIMS_DIR", scratch_path(scratch, name));
}

static void two_machines_of_one_name_share_a_store_but_no_gpu(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "train", 3, "");
    become_machine(scratch, "first", 'a');
    assert_status(DPENGINE(scratch, "drain", "--db", "a.db", "localhost:3", "--reason", "x"), 0);
    assert_status(DPENGINE(scratch, PLAN("a.db", "train.yaml")), 0);
    become_machine(scratch, "second", 'b');
    write_request(scratch, "train", 4, "");
    assert_status(DPENGINE(scratch, PLAN("a.db", "train.yaml")), 0);
    assert_status(DPENGINE(scratch, "check", "--db", "a.db", "1"), 2);
    become_machine(scratch, "first", 'a');
    assert_status(DPENGINE(scratch, RUN("a.db", "1"), "--", "true"), 125);
}

static void memory_of_a_user_with_no_hold_blocks_the_gpu(void **state)
{
    struct scratch *scratch = *state;
    if (shell(scratch, "setpriv --reuid 60002 true").status != 0)
        skip(); // only root can be other users
    const char *gpu = "gpus 1 81920 none NVIDIA A100 80GB PCIe\n";
    standin_present(scratch, gpu);
    scratch_write(scratch, "small.yaml", "name: small\njobs: [{name: w, share: 0.1}]\n");
    assert_status(DPENGINE(scratch, "plan", "small.yaml", "--no-check"), 0);
    struct process other =
        program_start(scratch, (struct start){.program = "setpriv",
                                              .arguments = ARGUMENTS("--reuid", "60002", "sh", "-c",
                                                                     "echo up; exec sleep 600")});
    scratch_await(scratch, other.out_path, "up");
    standin_present(scratch,
                    text_format(scratch->arena, "%sprocess 0 %d 100 compute\n", gpu, other.pid));
    assert_status(
        DPENGINE(scratch, "run", "--gpus", "1", "--share", "0.1", "--no-check", "--", "true"), 125);
    assert_contains(DPENGINE(scratch, "status").out, "60002");
}

static void one_fast_clock_expires_nothing(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "train", 1, "hold: 1h\n");
    assert_status(DPENGINE(scratch, PLAN(scratch->store, "train.yaml")), 0);
    test_store_world = (struct test_store_world){.milliseconds = clock_now_ms() + 7200000};
    struct store_setup setup = test_store_setup_for(scratch, "hasty");
    setup.clock_is_trusted = false;
    struct store *store = store_new(scratch->arena, &setup);
    SUCCEED(store_begin_auditing, store);
    SUCCEED(store_commit, store);
    SUCCEED(store_begin_writing, store);
    SUCCEED(store_commit, store);
    store_close(store);
    assert_string_equal(scratch_sql(scratch, "select count(ended_at) from placements"), "0\n");
}

static void a_run_that_waits_does_so_for_a_whole_gpu(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 1 81920 none NVIDIA A100-SXM4-80GB\n"
                             "gpus 1 4096 none NVIDIA DGX Display\n");
#define RUN_HERE(gpus) "run", "--no-check", "--gpus", gpus
    struct process first = DPENGINE_START(scratch, RUN_HERE("1"), "--", "sh", "-c", HOLD);
    scratch_await(scratch, first.out_path, "got");
    struct process waiter =
        DPENGINE_START(scratch, RUN_HERE("1"), "--wait", "--", "sh", "-c", HOLD);
    scratch_await(scratch, waiter.err_path, "waiting for room");
    assert_status(DPENGINE(scratch, RUN_HERE("1"), "--model", "Display", "--", "true"), 0);
    scratch_write(scratch, "end", "");
    assert_string_equal(program_wait(scratch, waiter).out, "got 0.\n");
    assert_status(DPENGINE(scratch, RUN_HERE("2"), "--wait", "--", "true"), 0);
}

static void check_fails_for_a_host_that_is_dead_or_has_a_broken_driver(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    scratch_write(scratch, "far.yaml",
                  "name: far\ncluster: {hosts: [{names: n0, gpus: {count: 4}}]}\n"
                  "jobs: [{name: w}]\n");
    assert_status(DPENGINE(scratch, "plan", "far.yaml"), 0);
    assert_status(DPENGINE(scratch, "check", "far"), 0);
    scratch_write(scratch, "broken", STANDIN_BRIDGED "nvml-error 18\n");
    scratch_write(scratch, "n0.env", "export STANDIN_MACHINE=$PWD/broken\n");
    assert_status(DPENGINE(scratch, "check", "far"), 4);
    assert_status(shell(scratch, "mv n0.env n0.dead"), 0);
    assert_status(DPENGINE(scratch, "check", "far"), 4);
    assert_null(strstr(DPENGINE(scratch, "status").out, "drained"));
}

static void check_takes_a_localhost_placement_from_another_machine(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "here.yaml",
                  "name: here\njobs: [{name: w, device: cpu, hosts: localhost}]\n");
    const char *script =
        text_format(scratch->arena, "unshare -u sh -c 'hostname n0 && \"$0\" plan here.yaml' '%s'",
                    scratch->program);
    if (shell(scratch, "unshare -u true").status != 0)
        skip(); // only root can rename a machine
    assert_status(shell(scratch, script), 0);
    assert_status(DPENGINE(scratch, "check", "here"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOX_TEST(a_held_plan_binds_other_stores_until_it_ends),
        BOX_TEST(plans_of_four_stores_at_once_get_four_gpus_though_the_lock_is_stuck),
        BOX_TEST(one_user_resumes_and_releases_what_another_cannot_be_made_to_remove),
        BOX_TEST(files_that_are_no_markers_are_passed_over),
        cmocka_unit_test(a_store_among_the_markers_is_not_opened_as_one),
        BOX_TEST(a_copy_of_a_store_is_another_store),
        BOX_TEST(a_moved_store_keeps_its_holds),
        BOX_TEST(a_plan_released_from_another_store_is_held_until_its_run_ends),
        BOX_TEST(markers_have_the_bit_that_systemd_tmpfiles_spares),
        BOX_TEST(a_drain_by_index_follows_the_gpu),
        BOX_TEST(a_drain_names_a_gpu_that_exists),
        BOX_TEST(a_waiter_that_cannot_start_keeps_no_gpu_idle),
        BOX_TEST(memory_in_use_beyond_a_share_is_not_given_out),
        BOX_TEST(a_sqlite3_reader_does_not_keep_a_finished_runs_gpus),
        BOX_TEST(after_a_restore_a_run_ends_no_other_placement),
        BOX_TEST(a_name_is_replaced_only_on_its_own_cluster),
        BOX_TEST(memory_of_a_user_with_no_hold_blocks_the_gpu),
        BOX_TEST(a_run_that_waits_does_so_for_a_whole_gpu),
        BOX_TEST(one_fast_clock_expires_nothing),
        BOX_TEST(check_fails_for_a_host_that_is_dead_or_has_a_broken_driver),
        BOX_TEST(check_takes_a_localhost_placement_from_another_machine),
        BOX_TEST(two_machines_of_one_name_share_a_store_but_no_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// A pool of three boxes with two GPUs each. This machine is a, and tests/launchers/ssh reaches the
// others. Each box has its own leases, markers and machine id, and each user a store of their own.
#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/standin.h"

#define BOX "gpus 2 81920 none NVIDIA A100 80GB PCIe\n"
// Says where it runs, and goes on until the file `end-NAME` exists.
#define TASK                                                                                     \
    "echo \"at ${TEST_HOST:-$HERE}:$CUDA_VISIBLE_DEVICES.\"; until [ -e \"$HOME/end-$0\" ]; do " \
    "sleep 0.02; done"

static const char *const BOXES[] = {"a", "b", "c"};

static void describe_box(struct scratch *scratch, int number, const char *description)
{
    scratch_write(scratch, text_format(scratch->arena, "%s/machine", BOXES[number]),
                  text_format(scratch->arena, "host %d\n%s", number, description));
}

// From now on, commands are typed on that box by one whose store has that name.
static void sit_at(struct scratch *scratch, const char *box, const char *store)
{
    const char *folder = scratch_path(scratch, box);
    scratch_setenv(scratch, "DPENGINE_CLAIMS_DIR", folder);
    scratch_setenv(scratch, "DPENGINE_FSROOT", folder);
    scratch_setenv(scratch, "STANDIN_MACHINE", text_format(scratch->arena, "%s/machine", folder));
    scratch_setenv(scratch, "HERE", box);
    scratch_setenv(scratch, "DPENGINE_CLUSTER",
                   scratch_path(scratch, text_format(scratch->arena, "%s/pool.yaml", box)));
    scratch->store = scratch_path(scratch, text_format(scratch->arena, "%s.db", store));
    scratch_setenv(scratch, "DPENGINE_DB", scratch->store);
}

// The boxes cannot have host names of their own, so each one's file calls it localhost.
static struct scratch *pool_of(void **state)
{
    struct scratch *scratch = *state;
    struct arena *arena = scratch->arena;
    standin_present(scratch, BOX);
    scratch_setenv(scratch, "DPENGINE_HOST_TIMEOUT", "60s");
    for (int i = 0; i < 3; i++) {
        const char *folder = scratch_path(scratch, BOXES[i]);
        describe_box(scratch, i, BOX);
        scratch_write(scratch, text_format(arena, "%s/etc/machine-id", folder),
                      text_format(arena, "%032d\n", i + 1));
        scratch_write(scratch, text_format(arena, "%s.env", BOXES[i]),
                      text_format(arena,
                                  "export DPENGINE_CLAIMS_DIR=%s DPENGINE_FSROOT=%s "
                                  "STANDIN_MACHINE=%s/machine\n",
                                  folder, folder, folder));
        scratch_write(scratch, text_format(arena, "%s/pool.yaml", folder),
                      text_format(arena,
                                  "hosts:\n- names: [%s, %s, %s]\n"
                                  "  gpus: {count: 2, model: A100, memory: 80GiB}\n",
                                  i == 0 ? "localhost" : "a", i == 1 ? "localhost" : "b",
                                  i == 2 ? "localhost" : "c"));
    }
    sit_at(scratch, "a", "ann");
    return scratch;
}

static struct process start_on(struct scratch *scratch, const char *name, const char *gpus,
                               const char *hosts)
{
    return DPENGINE_START(scratch, "run", "--gpus", gpus, "--name", name, "--host", hosts, "--wait",
                          "--no-check", "--", "sh", "-c", (TASK), name);
}

static struct process start_waiter(struct scratch *scratch, const char *name, const char *gpus,
                                   const char *hosts)
{
    struct process process = start_on(scratch, name, gpus, hosts);
    scratch_await(scratch, process.err_path, "waiting for room");
    return process;
}

static struct process occupy(struct scratch *scratch, const char *name, const char *gpus,
                             const char *host)
{
    struct process process = start_on(scratch, name, gpus, host);
    scratch_await(scratch, process.out_path, "at ");
    return process;
}

static void end(struct scratch *scratch, const char *name, struct process process)
{
    scratch_write(scratch, text_format(scratch->arena, "end-%s", name), "");
    assert_status(program_wait(scratch, process), 0);
}

#define RUN(scratch, ...)                                   \
    DPENGINE(scratch, "run", __VA_ARGS__, "--", "sh", "-c", \
             "echo \"${TEST_HOST:-$HERE}:$CUDA_VISIBLE_DEVICES\"")

static void assert_ran_on(struct outcome outcome, const char *devices)
{
    assert_status(outcome, 0);
    assert_contains(outcome.out, devices);
}

static void hold(struct scratch *scratch, const char *name, const char *host, int gpus)
{
    scratch_write(scratch, "held.yaml",
                  text_format(scratch->arena,
                              "name: %s\njobs: [{name: j, devices_per_task: %d, hosts: %s}]\n",
                              name, gpus, host));
    assert_status(DPENGINE(scratch, "plan", "held.yaml", "--no-check"), 0);
}

static size_t count_logins(struct scratch *scratch)
{
    size_t count = 0;
    for (const char *at = scratch_read(scratch, "launches"); at && *at; at++)
        count += *at == '\n';
    return count;
}

// Its proxy joins a box's queue a moment after a run says that it waits.
static void await_waiter(struct scratch *scratch, const char *name)
{
    for (int tries = 0; !strstr(DPENGINE(scratch, "status").out, name); tries++)
        assert_true(tries < 2000);
}

static void a_run_that_fits_here_logs_in_nowhere(void **state)
{
    struct scratch *scratch = pool_of(state);
    assert_ran_on(RUN(scratch, "--gpus", "1", "--no-check"), "a:0");
    assert_ran_on(RUN(scratch, "--gpus", "2", "--no-check"), "a:0,1");
    assert_int_equal(count_logins(scratch), 0);
}

static void a_run_goes_where_the_boxes_show_room(void **state)
{
    struct scratch *scratch = pool_of(state);
    hold(scratch, "here", "localhost", 2);
    sit_at(scratch, "b", "bo");
    hold(scratch, "notes", "localhost", 1);
    struct process train = occupy(scratch, "train", "1", "localhost");
    describe_box(scratch, 2, BOX "process 0 4194992 9000 compute\n");
    sit_at(scratch, "a", "ann");
    assert_ran_on(RUN(scratch, "--gpus", "1"), "c:1");

    struct outcome refused = RUN(scratch, "--gpus", "2");
    assert_status(refused, 125);
    assert_contains(refused.err, "'s held plan \"notes\" has GPU 0");
    assert_contains(refused.err, "'s run \"train\" has GPU 1");
    assert_contains(refused.err, "on c, GPU 0: it is in use by process 4194992");
    end(scratch, "train", train);
}

static void a_better_box_is_preferred_to_this_one(void **state)
{
    struct scratch *scratch = pool_of(state);
    scratch_write(scratch, "a/pool.yaml",
                  "hosts:\n- {names: [localhost, b], gpus: {count: 2}}\n"
                  "- {names: c, gpus: {count: 2, nvlink: all}}\n");
    assert_ran_on(RUN(scratch, "--gpus", "2", "--no-check"), "c:0,1");
    sit_at(scratch, "c", "cy");
    hold(scratch, "notes", "localhost", 1);
    sit_at(scratch, "a", "ann");
    assert_ran_on(RUN(scratch, "--gpus", "2", "--no-check"), "a:0,1");
}

static void a_silent_box_is_left_out_and_not_drained(void **state)
{
    struct scratch *scratch = pool_of(state);
    hold(scratch, "here", "localhost", 2);
    scratch_write(scratch, "b.env", "exec sleep 600\n");
    scratch_setenv(scratch, "DPENGINE_HOST_TIMEOUT", "1h");
    struct outcome moved = RUN(scratch, "--gpus", "1", "--no-check");
    assert_ran_on(moved, "c:0");
    assert_contains(moved.err, "b is left out, since it has not answered yet");
    scratch_write(scratch, "b.dead", "");
    struct outcome refused = RUN(scratch, "--gpus", "1", "--host", "b");
    assert_status(refused, 125);
    assert_contains(refused.err, "b is left out, since it did not answer: ssh found no route");
    assert_string_equal(scratch_sql(scratch, "SELECT count(*) FROM events WHERE kind = 'drained'"),
                        "0\n");
}

static void a_box_that_lacks_its_gpus_is_passed_over(void **state)
{
    struct scratch *scratch = pool_of(state);
    describe_box(scratch, 1, "gpus 1 81920 none NVIDIA A100 80GB PCIe\n");
    struct outcome refused = RUN(scratch, "--gpus", "2", "--host", "b", "--no-check");
    assert_status(refused, 125);
    assert_contains(refused.err, "b no longer has the cluster file's GPU 1");
    assert_contains(DPENGINE(scratch, "status").err, "b no longer has");
    sit_at(scratch, "b", "bo");
    scratch_write(scratch, "a.dead", "");
    struct outcome moved = RUN(scratch, "--gpus", "2");
    assert_ran_on(moved, "c:0,1");
    assert_contains(moved.err, "no longer has the cluster file's GPU 1");
    assert_ran_on(RUN(scratch, "--gpus", "1"), "b:0");
}

static void a_box_with_a_broken_driver_sends_its_runs_elsewhere(void **state)
{
    struct scratch *scratch = pool_of(state);
    describe_box(scratch, 0, BOX "nvml-error 18\n");
    describe_box(scratch, 1, BOX "nvml-error 18\n");
    struct outcome outcome = RUN(scratch, "--gpus", "1");
    assert_ran_on(outcome, "c:0");
    assert_contains(outcome.err, "driver");
    assert_status(RUN(scratch, "--gpus", "1", "--host", "localhost,b"), 125);
}

// Bo takes GPU 0 of b between Ann's survey and her lease, which a filter holds back until then.
static void losing_a_race_means_choosing_again(void **state)
{
    struct scratch *scratch = pool_of(state);
    scratch_write(scratch, "b.env",
                  text_format(scratch->arena,
                              "%s[ -e asked ] || exec < <(while IFS= read -r line; do\n"
                              "case $line in '@dpengine 1 l '*) echo lease >asked\n"
                              "until [ -e go ]; do sleep 0.02; done;; esac\n"
                              "printf '%%s\\n' \"$line\"; done 2>/dev/null)\n",
                              scratch_read(scratch, "b.env")));
    struct process ann = start_on(scratch, "ann", "1", "b");
    scratch_await(scratch, "asked", "lease");
    sit_at(scratch, "b", "bo");
    hold(scratch, "notes", "localhost", 1);
    scratch_write(scratch, "go", "");
    scratch_await(scratch, ann.out_path, "at b:1.");
    end(scratch, "ann", ann);
    assert_null(strstr(scratch_read(scratch, ann.err_path), "waiting"));
}

static void this_machine_is_known_under_an_alias(void **state)
{
    struct scratch *scratch = pool_of(state);
    scratch_write(scratch, "a/pool.yaml",
                  text_format(scratch->arena,
                              "hosts:\n- {names: b, gpus: {count: 2}}\n"
                              "- {names: a, gpus: {count: 2, uuids: [%s, %s]}}\n",
                              standin_uuid(scratch, 0), standin_uuid(scratch, 1)));
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "1");
    assert_ran_on(RUN(scratch, "--gpus", "1", "--host", "localhost"), "a:1");
    assert_int_equal(count_logins(scratch), 0);
    // With no UUIDs, by its machine id.
    scratch_write(scratch, "a/pool.yaml", "hosts: [{names: [b, a], gpus: {count: 2}}]\n");
    assert_ran_on(RUN(scratch, "--gpus", "1"), "a:1");
    hold(scratch, "notes", "a", 1);
    assert_status(DPENGINE(scratch, "drain", "a:0", "--reason", "fan"), 0);
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", NULL);
    sit_at(scratch, "b", "bo");
    assert_status(RUN(scratch, "--gpus", "1", "--host", "a"), 125);
}

static void visibility_limits_this_machine_only_and_says_so(void **state)
{
    struct scratch *scratch = pool_of(state);
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "1");
    scratch_write(scratch, "c.dead", "");
    scratch_write(scratch, "b.env",
                  text_format(scratch->arena, "%sexport CUDA_VISIBLE_DEVICES=0\n",
                              scratch_read(scratch, "b.env")));
    struct outcome outcome = RUN(scratch, "--gpus", "2");
    assert_ran_on(outcome, "b:0,1");
    assert_contains(outcome.err, "placed on b:0-1");
    assert_contains(outcome.err, "CUDA_VISIBLE_DEVICES=1 limits this machine only");
}

static void the_default_cluster_comes_from_the_variable_or_the_site(void **state)
{
    struct scratch *scratch = pool_of(state);
    scratch_write(scratch, "site/cluster.yaml", "hosts: [{names: c, gpus: {count: 2}}]\n");
    scratch_setenv(scratch, "DPENGINE_SITE", scratch_path(scratch, "site"));
    assert_ran_on(RUN(scratch, "--gpus", "1", "--no-check"), "a:0");
    scratch_setenv(scratch, "DPENGINE_CLUSTER", "");
    assert_ran_on(RUN(scratch, "--gpus", "1", "--no-check"), "c:0");
    assert_ran_on(RUN(scratch, "--gpus", "1", "--no-check", "--cluster", "a/pool.yaml"), "a:0");
    scratch_write(scratch, "trace.csv", "gpus\n1\n");
    assert_contains(DPENGINE(scratch, "simulate", "trace.csv", "-o", "json").out, "\"c\"");
    scratch_setenv(scratch, "DPENGINE_CLUSTER", "nowhere.yaml");
    struct outcome refused = RUN(scratch, "--gpus", "1");
    assert_status(refused, 125);
    assert_contains(refused.err, "DPENGINE_CLUSTER names that file");
    assert_contains(DPENGINE(scratch, "status").err, "nowhere.yaml");
    scratch_setenv(scratch, "SLURM_JOB_ID", "41");
    assert_null(strstr(DPENGINE(scratch, "status").err, "nowhere.yaml"));
}

static void a_held_plan_binds_the_other_boxs_users_until_it_is_released(void **state)
{
    struct scratch *scratch = pool_of(state);
    hold(scratch, "notes", "b", 2);
    assert_ran_on(
        DPENGINE(scratch, "run", "held.yaml", "--no-check", "--", "sh", "-c", "echo $TEST_HOST"),
        "b");
    sit_at(scratch, "b", "bo");
    struct outcome refused = RUN(scratch, "--gpus", "1", "--host", "localhost");
    assert_status(refused, 125);
    assert_contains(refused.err, "held plan \"notes\"");

    sit_at(scratch, "a", "ann");
    hold(scratch, "notes", "c", 2);
    sit_at(scratch, "b", "bo");
    assert_ran_on(RUN(scratch, "--gpus", "2", "--host", "localhost", "--no-check"), "b:0,1");
    assert_status(RUN(scratch, "--gpus", "1", "--host", "c"), 125);

    sit_at(scratch, "a", "ann");
    const char *dead = scratch_write(scratch, "c.dead", "");
    assert_contains(DPENGINE(scratch, "release", "notes").err, "may still see placement");
    unlink(dead);
    assert_status(DPENGINE(scratch, "release", "notes"), 0);
    sit_at(scratch, "c", "cy");
    assert_ran_on(RUN(scratch, "--gpus", "2", "--host", "localhost", "--no-check"), "c:0,1");
}

static void a_plan_is_released_from_a_third_box(void **state)
{
    struct scratch *scratch = pool_of(state);
    hold(scratch, "notes", "b", 2);
    const char *user = scratch_sql(scratch, "SELECT user FROM placements");
    sit_at(scratch, "c", "cy");
    assert_contains(DPENGINE(scratch, "status").out, "b:0-1");
    assert_status(DPENGINE(scratch, "release",
                           text_format(scratch->arena, "%.*s/notes", (int)strlen(user) - 1, user)),
                  0);
    sit_at(scratch, "a", "ann");
    assert_ran_on(RUN(scratch, "--gpus", "2", "--host", "b", "--no-check"), "b:0,1");
    assert_string_equal(scratch_sql(scratch, "SELECT end_reason FROM placements WHERE id = 1"),
                        "released\n");
}

static void a_drain_binds_the_other_boxs_users_until_it_is_resumed(void **state)
{
    struct scratch *scratch = pool_of(state);
    assert_status(DPENGINE(scratch, "drain", "b:2", "--reason", "fan"), 2);
    assert_status(DPENGINE(scratch, "drain", "b:0", "--reason", "fan"), 0);
    sit_at(scratch, "b", "bo");
    assert_ran_on(RUN(scratch, "--gpus", "1", "--no-check"), "b:1");
    sit_at(scratch, "c", "cy");
    assert_contains(DPENGINE(scratch, "resume", "b:0").out, "fan");
    sit_at(scratch, "a", "ann");
    assert_ran_on(RUN(scratch, "--gpus", "2", "--host", "b", "--no-check"), "b:0,1");

    const char *dead = scratch_write(scratch, "b.dead", "");
    assert_contains(DPENGINE(scratch, "drain", "b", "--reason", "smoke").err,
                    "binds only those who use this store");
    assert_contains(DPENGINE(scratch, "status").err, "b did not answer");
    unlink(dead);
    assert_status(DPENGINE(scratch, "status"), 0);
    sit_at(scratch, "b", "bo");
    assert_status(RUN(scratch, "--gpus", "1", "--host", "localhost"), 125);
    sit_at(scratch, "a", "ann");
    assert_status(DPENGINE(scratch, "resume", "b"), 0);
    sit_at(scratch, "b", "bo");
    assert_ran_on(RUN(scratch, "--gpus", "2", "--no-check"), "b:0,1");
}

static void a_failed_check_drains_for_everyone_and_the_run_moves(void **state)
{
    struct scratch *scratch = pool_of(state);
    describe_box(scratch, 0, BOX "gpu 1 flipped-bit\n");
    describe_box(scratch, 1, BOX "gpu 0 flipped-bit\n");
    scratch_write(scratch, "c.dead", "");
    hold(scratch, "here", "localhost", 1);
    assert_ran_on(RUN(scratch, "--gpus", "1"), "b:1");
    sit_at(scratch, "b", "bo");
    assert_ran_on(RUN(scratch, "--gpus", "1", "--no-check"), "b:1");
}

static void only_the_first_of_like_waiters_logs_in(void **state)
{
    struct scratch *scratch = pool_of(state);
    sit_at(scratch, "b", "bo");
    struct process bo = occupy(scratch, "bo", "2", "localhost");
    sit_at(scratch, "a", "ann");
    const char *names[] = {"first", "second", "third"};
    struct process waiters[3];
    for (int i = 0; i < 3; i++)
        waiters[i] = start_waiter(scratch, names[i], "2", "b");
    assert_int_equal(count_logins(scratch), 1);
    end(scratch, "bo", bo);
    for (int i = 0; i < 3; i++) {
        scratch_await(scratch, waiters[i].out_path, "at b:0,1.");
        end(scratch, names[i], waiters[i]);
    }
}

static void a_large_job_keeps_its_place_on_another_box(void **state)
{
    struct scratch *scratch = pool_of(state);
    sit_at(scratch, "b", "bo");
    struct process bo = occupy(scratch, "bo", "1", "localhost");
    sit_at(scratch, "a", "ann");
    struct process large = start_waiter(scratch, "large", "2", "b");
    sit_at(scratch, "b", "bo");
    await_waiter(scratch, "large");
    assert_status(RUN(scratch, "--gpus", "1", "--host", "localhost"), 125);
    sit_at(scratch, "c", "cy");
    struct outcome refused = RUN(scratch, "--gpus", "1", "--host", "b");
    assert_status(refused, 125);
    assert_contains(refused.err, "run \"large\" is the first in its queue");
    end(scratch, "bo", bo);
    scratch_await(scratch, large.out_path, "at b:0,1.");
    end(scratch, "large", large);
}

static void nothing_is_kept_idle_where_a_run_could_never_start(void **state)
{
    struct scratch *scratch = pool_of(state);
    hold(scratch, "here", "localhost", 1);
    sit_at(scratch, "b", "bo");
    hold(scratch, "notes", "localhost", 1);
    sit_at(scratch, "c", "cy");
    struct process cy = occupy(scratch, "cy", "1", "localhost");
    sit_at(scratch, "a", "ann");
    struct process large = start_waiter(scratch, "large", "2", "localhost,b,c");
    assert_ran_on(RUN(scratch, "--gpus", "1", "--host", "localhost", "--no-check", "--wait=5m"),
                  "a:1");
    sit_at(scratch, "b", "bo");
    await_waiter(scratch, "large");
    assert_ran_on(RUN(scratch, "--gpus", "1", "--host", "localhost", "--no-check", "--wait=5m"),
                  "b:1");
    assert_status(DPENGINE(scratch, "release", "notes"), 0);
    scratch_await(scratch, large.out_path, "at b:0,1.");
    end(scratch, "large", large);
    end(scratch, "cy", cy);
}

static void status_shows_every_box_and_each_waiting_run_once(void **state)
{
    struct scratch *scratch = pool_of(state);
    sit_at(scratch, "b", "bo");
    struct process train = occupy(scratch, "train", "2", "c");
    struct process first = start_waiter(scratch, "first", "1", "c");
    struct process second = start_waiter(scratch, "second", "1", "c");
    struct process third = start_waiter(scratch, "third", "1", "c");
    describe_box(scratch, 1, BOX "process 0 4194992 9000 compute\n");
    sit_at(scratch, "a", "ann");
    const char *rows = DPENGINE(scratch, "status", "-o", "csv").out;
    assert_contains(rows, ",running,2,c:0-1,");
    assert_contains(rows, ",busy,,b:0,");
    assert_contains(rows, "third");
    assert_contains(DPENGINE(scratch, "logs", "train").err, "a box with another store");
    assert_null(strstr(strstr(rows, ",first,") + 1, ",first,"));
    end(scratch, "train", train);
    end(scratch, "first", first);
    end(scratch, "second", second);
    end(scratch, "third", third);
}

// The store is told that the run's leader is on a box that has been down for a while.
static void a_run_whose_leader_is_lost_keeps_its_hold_only_while_its_tasks_live(void **state)
{
    struct scratch *scratch = pool_of(state);
    struct process train = occupy(scratch, "train", "2", "b");
    const char *age =
        "PRAGMA busy_timeout = 60000; UPDATE run SET machine = 'lost', seen_at = seen_at - 100000";
    scratch_sql(scratch, age);
    assert_contains(DPENGINE(scratch, "status").out, "running");
    assert_string_equal(scratch_sql(scratch, "SELECT ended_at IS NULL FROM placements"), "1\n");

    scratch_sql(scratch, "UPDATE run SET identity = '4000000000000001/1/1 1 other-boot 0 0 lost'");
    kill(train.pid, SIGKILL);
    program_wait(scratch, train);
    for (int tries = 0; strstr(DPENGINE(scratch, "status", "--db", "other.db").out, "running");
         tries++)
        assert_true(tries < 2000);
    assert_ran_on(RUN(scratch, "--gpus", "2", "--host", "b", "--no-check"), "b:0,1");
    assert_string_equal(scratch_sql(scratch, "SELECT end_reason FROM placements WHERE id = 1"),
                        "abandoned\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_run_that_fits_here_logs_in_nowhere),
        SCRATCH_TEST(a_run_goes_where_the_boxes_show_room),
        SCRATCH_TEST(a_better_box_is_preferred_to_this_one),
        SCRATCH_TEST(a_silent_box_is_left_out_and_not_drained),
        SCRATCH_TEST(a_box_that_lacks_its_gpus_is_passed_over),
        SCRATCH_TEST(a_box_with_a_broken_driver_sends_its_runs_elsewhere),
        SCRATCH_TEST(losing_a_race_means_choosing_again),
        SCRATCH_TEST(this_machine_is_known_under_an_alias),
        SCRATCH_TEST(visibility_limits_this_machine_only_and_says_so),
        SCRATCH_TEST(the_default_cluster_comes_from_the_variable_or_the_site),
        SCRATCH_TEST(a_held_plan_binds_the_other_boxs_users_until_it_is_released),
        SCRATCH_TEST(a_plan_is_released_from_a_third_box),
        SCRATCH_TEST(a_drain_binds_the_other_boxs_users_until_it_is_resumed),
        SCRATCH_TEST(a_failed_check_drains_for_everyone_and_the_run_moves),
        SCRATCH_TEST(only_the_first_of_like_waiters_logs_in),
        SCRATCH_TEST(a_large_job_keeps_its_place_on_another_box),
        SCRATCH_TEST(nothing_is_kept_idle_where_a_run_could_never_start),
        SCRATCH_TEST(status_shows_every_box_and_each_waiting_run_once),
        SCRATCH_TEST(a_run_whose_leader_is_lost_keeps_its_hold_only_while_its_tasks_live),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

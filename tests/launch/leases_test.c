// Runs that share a machine: leases across stores, liveness and the queue.
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"
#include "workflow/holds/liveness.h"
#include "workflow/this_machine.h"

#define RUN(store, gpus) "run", "--db", store, "--gpus", gpus, ON_BOX

static struct process hold(struct scratch *scratch, const char *store, const char *gpus)
{
    struct process run = DPENGINE_START(scratch, RUN(store, gpus), "--", "sh", "-c", HOLD);
    scratch_await(scratch, run.out_path, "got");
    return run;
}

static void four_private_stores_at_once_get_four_gpus_and_ports(void **state)
{
    struct scratch *scratch = *state;
    struct process runs[4];
    for (int i = 0; i < 4; i++)
        runs[i] = DPENGINE_START(
            scratch, RUN(text_format(scratch->arena, "%d.db", i), "1"), "--", "sh", "-c",
            "echo $MASTER_PORT >>ports; echo $CUDA_VISIBLE_DEVICES >>gpus; " HOLD_TEXT);
    for (int i = 0; i < 4; i++)
        scratch_await(scratch, runs[i].out_path, "got");
    assert_string_equal(shell(scratch, "sort gpus").out, "0\n1\n2\n3\n");
    assert_string_equal(shell(scratch, "sort -u ports | wc -l").out, "4\n");

    scratch_write(scratch, "one.yaml", "name: one\njobs: [{name: w}]\n");
    assert_status(DPENGINE(scratch, "plan", "one.yaml", ON_BOX), 3);
    scratch_write(scratch, "end", "");
    for (int i = 0; i < 4; i++)
        assert_status(program_wait(scratch, runs[i]), 0);
    assert_status(DPENGINE(scratch, "plan", "one.yaml", ON_BOX), 0);
    assert_string_equal(shell(scratch, "ls | grep -c ^dpengine-").out, "0\n");
}

static void runs_that_discover_and_check_at_once_get_their_own_gpus(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    struct process runs[2];
    for (int i = 0; i < 2; i++)
        runs[i] = DPENGINE_START(scratch, "run", "--db", i ? "a.db" : "b.db", "--gpus", "2", "--",
                                 "sh", "-c", "echo $DPENGINE_GPU_UUIDS >>gpus; " HOLD_TEXT);
    for (int i = 0; i < 2; i++)
        scratch_await(scratch, runs[i].out_path, "got");
    for (int gpu = 0; gpu < 4; gpu += 2)
        assert_contains(scratch_read(scratch, "gpus"),
                        text_format(scratch->arena, "%s,%s\n", standin_uuid(scratch, gpu),
                                    standin_uuid(scratch, gpu + 1)));
}

static void shares_add_up_across_stores_and_count_once_in_their_own(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "box.yaml",
                  "hosts: [{names: localhost, gpus: {count: 1, memory: 80GiB}}]");
    struct process first =
        DPENGINE_START(scratch, RUN("a.db", "1"), "--share", "0.5", "--", "sh", "-c", HOLD);
    scratch_await(scratch, first.out_path, "got");
    assert_status(DPENGINE(scratch, RUN("a.db", "1"), "--share", "0.5", "--", "true"), 0);
    assert_status(DPENGINE(scratch, RUN("b.db", "1"), "--share", "0.5", "--", "true"), 0);
    assert_status(DPENGINE(scratch, RUN("b.db", "1"), "--share", "0.6", "--", "true"), 125);
    assert_status(
        DPENGINE(scratch, RUN("b.db", "1"), "--share", "0.1", "--memory", "41GiB", "--", "true"),
        125);
}

static void a_port_in_use_is_not_given_out(void **state)
{
    struct scratch *scratch = *state;
    const char *usual = DPENGINE(scratch, RUN("a.db", "1"), "--", "printenv", "MASTER_PORT").out;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)strtol(usual, NULL, 10)), {htonl(INADDR_LOOPBACK)}, {0}};
    assert_eventually(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    struct outcome outcome = DPENGINE(scratch, RUN("b.db", "1"), "--", "printenv", "MASTER_PORT");
    close(listener);
    assert_status(outcome, 0);
    assert_string_not_equal(outcome.out, usual);
}

static void after_kill_9_a_hidden_process_keeps_the_gpus(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "daemon",
                  "for fd in /proc/$$/fd/*; do fd=${fd##*/}; [ $fd -lt 3 -o $fd = 255 ] || eval "
                  "\"exec $fd>&-\"; done\n"
                  "echo $$; " UNTIL("end"));
    struct process run = DPENGINE_START(scratch, RUN("a.db", "4"), "--", "sh", "-c",
                                        "exec env -i setsid /bin/bash daemon");
    scratch_await(scratch, run.out_path, "\n");
    kill(run.pid, SIGKILL);
    assert_status(program_wait(scratch, run), 128 + SIGKILL);
    assert_status(DPENGINE(scratch, RUN("a.db", "1"), "--", "true"), 125);
    assert_status(DPENGINE(scratch, RUN("b.db", "1"), "--", "true"), 125);

    scratch_write(scratch, "end", "");
    assert_status(DPENGINE(scratch, RUN("b.db", "4"), "--wait", "--", "true"), 0);
    assert_status(DPENGINE(scratch, RUN("a.db", "4"), "--", "true"), 0);
    assert_string_equal(shell(scratch, "sqlite3 a.db 'select end_reason from placements'").out,
                        "abandoned\nfinished\n");
}

static void a_run_is_judged_by_where_it_began(void **state)
{
    struct arena *arena = ((struct scratch *)*state)->arena;
    struct error error = {.arena = arena};
    const char *identity = run_identity_new(arena, &error), *host = strrchr(identity, ' ') + 1;
    char *rest = text_format(arena, "%s", identity);
    const char *number = strsep(&rest, " "), *pids = strsep(&rest, " "), *boot = strsep(&rest, " ");
    assert_int_equal(run_liveness(&(struct liveness_probe){.arena = arena}, identity, -1),
                     LIVENESS_OVER);
    run_identity_adopt(identity);
    // Of another boot, a run that began just now, or under another id, is another machine's.
    const char *elsewhere[] = {number, "4000000000000001/1/another-id"};
    for (size_t i = 0; i < COUNT_OF(elsewhere); i++)
        assert_int_equal(
            run_liveness(&(struct liveness_probe){.arena = arena},
                         text_format(arena, "%s %s its-boot 0 0 %s", elsewhere[i], pids, host), -1),
            LIVENESS_UNKNOWN);
    const char *machine_id = this_machine_id(arena);
    number = text_format(arena, "%.16s/1/%s", number, machine_id ? machine_id : "");
    setenv("SLURM_JOB_ID", "41", 1);
    setenv("SLURM_RESTART_COUNT", "1", 1);
    const struct {
        const char *boot, *job, *host;
        enum liveness liveness;
    } cases[] = {
        {boot, "0 0", "renamed", LIVENESS_ALIVE},
        {"earlier-boot", "0 0", host, LIVENESS_OVER},
        {"its-boot", "0 0", "elsewhere", LIVENESS_UNKNOWN},
        {"its-boot", "41 1", "elsewhere", LIVENESS_UNKNOWN},
        {"its-boot", "41 0", "elsewhere", LIVENESS_OVER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(run_liveness(&(struct liveness_probe){.arena = arena},
                                      text_format(arena, "%s %s %s %s %s", number, pids,
                                                  cases[i].boot, cases[i].job, cases[i].host),
                                      -1),
                         cases[i].liveness);
}

static void other_files_in_the_folder_are_left_alone(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "precious", "kept");
    scratch_write(scratch, "dpengine-text", "{\"mark\": 3");
    scratch_write(scratch, "dpengine-folder/file", "");
    assert_int_equal(symlink("precious", scratch_path(scratch, "dpengine-link")), 0);
    assert_int_equal(mkfifo(scratch_path(scratch, "dpengine-pipe"), 0600), 0);
    assert_status(shell(scratch, "truncate -s 1G dpengine-huge"), 0);
    scratch_write(
        scratch, "dpengine-4000000000000001",
        "{\"mark\": \"4000000000000001 1 old-boot box\", \"name\": \"dead\", \"since\": 1, "
        "\"waiting\": false, \"ports\": [], \"gpus\": []}");
    assert_status(DPENGINE(scratch, RUN("a.db", "4"), "--", "true"), 0);
    assert_string_equal(
        shell(scratch, "cat precious; echo '' dpengine-*").out,
        "kept dpengine-folder dpengine-huge dpengine-link dpengine-pipe dpengine-text\n");
}

static void a_lease_is_readable_whatever_the_umask(void **state)
{
    struct scratch *scratch = *state;
    const char *script = text_format(
        scratch->arena, "umask 077; '%s' run --gpus 0 --no-check -- sh -c 'stat -c %%a dpengine-*'",
        scratch->program);
    assert_string_equal(shell(scratch, script).out, "644\n");
    scratch_setenv(scratch, "DPENGINE_CLAIMS_DIR", "/nonexistent");
    struct outcome outcome = DPENGINE(scratch, RUN("a.db", "1"), "--", "true");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "DPENGINE_CLAIMS_DIR");
}

static struct process queue_up(struct scratch *scratch, const char *name, const char *gpus)
{
    struct process run =
        DPENGINE_START(scratch, RUN(text_format(scratch->arena, "%s.db", name), gpus), "--wait",
                       "--", "sh", "-c", "echo $0 >>order", name);
    scratch_await(scratch, run.err_path, "waiting for room");
    return run;
}

static void waiting_is_first_come_first_served(void **state)
{
    struct scratch *scratch = *state;
    struct process holder = hold(scratch, "holder.db", "3");
    struct process waiters[] = {queue_up(scratch, "large", "4"), queue_up(scratch, "small", "1"),
                                queue_up(scratch, "last", "4")};
    assert_contains(scratch_read(scratch, waiters[2].err_path), "behind 2 earlier runs");
    struct outcome jumper = DPENGINE(scratch, RUN("jumper.db", "1"), "--", "true");
    assert_status(jumper, 125);
    assert_contains(jumper.err, "kept for 3 earlier runs");
    assert_status(DPENGINE(scratch, RUN("cpu.db", "0"), "--", "true"), 0);

    scratch_write(scratch, "end", "");
    assert_status(program_wait(scratch, holder), 0);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_status(program_wait(scratch, waiters[i]), 0);
    assert_string_equal(scratch_read(scratch, "order"), "large\nsmall\nlast\n");
}

static void a_waiter_that_dies_gives_up_its_place(void **state)
{
    struct scratch *scratch = *state;
    hold(scratch, "holder.db", "3");
    struct process large = queue_up(scratch, "large", "4"), small = queue_up(scratch, "small", "1");
    kill(large.pid, SIGKILL);
    assert_status(program_wait(scratch, small), 0);
}

static void a_suspended_waiter_is_passed_and_then_has_its_place_again(void **state)
{
    struct scratch *scratch = *state;
    hold(scratch, "holder.db", "3");
    struct process waiter = queue_up(scratch, "large", "4");
    suspend(scratch, waiter);
    assert_status(shell(scratch, "touch -d -5min dpengine-*"), 0);
    assert_status(DPENGINE(scratch, RUN("a.db", "1"), "--", "true"), 0);
    kill(waiter.pid, SIGCONT);
    assert_eventually(DPENGINE(scratch, RUN("a.db", "1"), "--", "true").status == 125);
}

static void leases_that_a_cleaner_removes_come_back(void **state)
{
    struct scratch *scratch = *state;
    struct process holder = hold(scratch, "holder.db", "4");
    assert_status(shell(scratch, "rm dpengine-*"), 0);
    assert_eventually(shell(scratch, "grep -q ports dpengine-*").status == 0);
    assert_status(DPENGINE(scratch, RUN("a.db", "1"), "--", "true"), 125);

    // A run whose place in the queue was removed must still show others the GPUs that it gets.
    struct process waiter = DPENGINE_START(scratch, RUN("b.db", "4"), "--wait", "--", "sh", "-c",
                                           ("echo got; " UNTIL("never")));
    scratch_await(scratch, waiter.err_path, "waiting for room");
    assert_status(shell(scratch, "rm $(grep -l '\"waiting\":true' dpengine-*)"), 0);
    scratch_write(scratch, "end", "");
    assert_status(program_wait(scratch, holder), 0);
    scratch_await(scratch, waiter.out_path, "got");
    assert_status(DPENGINE(scratch, RUN("a.db", "1"), "--", "true"), 125);
}

static void runs_queue_for_cpus_too_and_wake_on_a_release(void **state)
{
    struct scratch *scratch = *state;
    struct process runs[2];
    scratch_write(scratch, "held.yaml",
                  "name: held\nhold: 1h\njobs: [{name: w, device: cpu, cpus: 3}]\n");
    assert_status(DPENGINE(scratch, "plan", "held.yaml", ON_BOX), 0);
    for (int i = 0; i < 2; i++) {
        int cpus = i ? 1 : 4;
        const char *file = scratch_write(
            scratch, i ? "small.yaml" : "large.yaml",
            text_format(
                scratch->arena,
                "name: x\njobs: [{name: w, device: cpu, cpus: %d, command: 'echo %d >>order'}]",
                cpus, cpus));
        runs[i] = DPENGINE_START(scratch, "run", file, ON_BOX, "--wait");
        scratch_await(scratch, runs[i].err_path, "waiting for room");
    }
    assert_status(DPENGINE(scratch, "release", "held"), 0);
    for (int i = 0; i < 2; i++)
        assert_status(program_wait(scratch, runs[i]), 0);
    assert_string_equal(scratch_read(scratch, "order"), "4\n1\n");
}

// Only the store shows who has CPUs, and another program may keep a run from writing it.
static void a_run_keeps_its_place_until_the_store_has_its_hold(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "large.yaml",
                  "name: large\njobs: [{name: w, tasks: 4, cpus: 1, command: 'echo 4 >>order'}]");
    scratch_write(
        scratch, "small.yaml",
        "name: small\njobs: [{name: w, device: cpu, cpus: 1, command: 'echo 1 >>order'}]");
    assert_status(DPENGINE(scratch, RUN(scratch->store, "0"), "--", "true"), 0);
    hold(scratch, "holder.db", "4");
    struct process large = DPENGINE_START(scratch, "run", "large.yaml", ON_BOX, "--wait");
    scratch_await(scratch, large.err_path, "waiting for room");

    const char *keep_locked = ".shell sh -c 'echo locked >lock; " UNTIL("unlock") "'";
    program_start(scratch, (struct start){.program = "sqlite3",
                                          .arguments = ARGUMENTS(scratch->store, ".timeout 60000",
                                                                 "BEGIN IMMEDIATE", keep_locked)});
    scratch_await(scratch, "lock", "locked");
    scratch_write(scratch, "end", "");
    assert_eventually(shell(scratch, "grep -q 'large.*\"waiting\":false' dpengine-*").status == 0);

    struct process small = DPENGINE_START(scratch, "run", "small.yaml", ON_BOX, "--wait");
    assert_eventually(shell(scratch, "grep -q 'small.*\"waiting\":true' dpengine-*").status == 0);
    scratch_write(scratch, "unlock", "");
    assert_status(program_wait(scratch, large), 0);
    assert_status(program_wait(scratch, small), 0);
    assert_contains(scratch_read(scratch, small.err_path), "behind 1 earlier run");
    assert_string_equal(scratch_read(scratch, "order"), "4\n4\n4\n4\n1\n");
}

// The run that was first must not keep the others waiting for as long as it runs.
static void a_run_that_has_started_has_left_the_queue(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "held.yaml", "name: held\njobs: [{name: w, device: cpu, cpus: 4}]\n");
    scratch_write(scratch, "one.yaml", "name: one\njobs: [{name: w, device: cpu, cpus: 1}]\n");
    assert_status(DPENGINE(scratch, "plan", "held.yaml", ON_BOX), 0);
    struct process runs[2];
    for (int i = 0; i < 2; i++) {
        runs[i] =
            DPENGINE_START(scratch, "run", "one.yaml", ON_BOX, "--wait", "--", "sh", "-c", HOLD);
        scratch_await(scratch, runs[i].err_path, "waiting for room");
    }
    assert_status(DPENGINE(scratch, "release", "held"), 0);
    for (int i = 0; i < 2; i++)
        scratch_await(scratch, runs[i].out_path, "got");
    assert_status(DPENGINE(scratch, "run", "one.yaml", ON_BOX, "--", "true"), 0);
}

static long times_slept(struct scratch *scratch, struct process process)
{
    const char *script = text_format(
        scratch->arena, "sed -n 's/^voluntary_ctxt_switches://p' /proc/%d/status", process.pid);
    return strtol(shell(scratch, script).out, NULL, 10);
}

static void waiters_sleep_and_a_timeout_is_one_refusal(void **state)
{
    struct scratch *scratch = *state;
    hold(scratch, scratch->store, "4");
    struct process other =
        DPENGINE_START(scratch, RUN(scratch->store, "1"), "--wait", "--", "true");
    scratch_await(scratch, other.err_path, "waiting for room");
    long before = times_slept(scratch, other);
    struct outcome outcome = DPENGINE(scratch, RUN(scratch->store, "1"), "--wait=1s", "--", "true");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "no room came within 1s");
    assert_in_range(times_slept(scratch, other) - before, 0, 200);
    assert_string_equal(
        scratch_sql(scratch, "select count(*) from events where kind like 'refus%'"), "1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOX_TEST(four_private_stores_at_once_get_four_gpus_and_ports),
        BOX_TEST(runs_that_discover_and_check_at_once_get_their_own_gpus),
        BOX_TEST(shares_add_up_across_stores_and_count_once_in_their_own),
        BOX_TEST(a_port_in_use_is_not_given_out),
        BOX_TEST(after_kill_9_a_hidden_process_keeps_the_gpus),
        BOX_TEST(a_run_is_judged_by_where_it_began),
        BOX_TEST(other_files_in_the_folder_are_left_alone),
        BOX_TEST(a_lease_is_readable_whatever_the_umask),
        BOX_TEST(waiting_is_first_come_first_served),
        BOX_TEST(a_waiter_that_dies_gives_up_its_place),
        BOX_TEST(a_suspended_waiter_is_passed_and_then_has_its_place_again),
        BOX_TEST(leases_that_a_cleaner_removes_come_back),
        BOX_TEST(runs_queue_for_cpus_too_and_wake_on_a_release),
        BOX_TEST(a_run_keeps_its_place_until_the_store_has_its_hold),
        BOX_TEST(a_run_that_has_started_has_left_the_queue),
        BOX_TEST(waiters_sleep_and_a_timeout_is_one_refusal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Detached runs, with `logs`, `wait` and `cancel`; time limits; and `release --force` under a run.
#include <string.h>
#include <sys/stat.h>

#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"

#define RUN(gpus) "run", ON_BOX, "--gpus", gpus
#define DETACH(scratch, gpus, script) \
    DPENGINE(scratch, RUN(gpus), "--detach", "--", "sh", "-c", script)
// Leaves the pids of its dpengine and of itself in files, and lasts until "end" exists.
#define TELL_AND_HOLD "echo $PPID >leader; echo $$ >task; " HOLD_TEXT

// Detached runs are not the test's children.
static int teardown(void **state)
{
    DPENGINE(*state, "cancel", "run");
    return scratch_teardown(state);
}

#define DETACH_TEST(test) cmocka_unit_test_setup_teardown(test, box_setup, teardown)

static pid_t pid_in(struct scratch *scratch, const char *file)
{
    assert_eventually(scratch_read(scratch, file) && strchr(scratch_read(scratch, file), '\n'));
    return (pid_t)strtol(scratch_read(scratch, file), NULL, 10);
}

static bool lives(struct scratch *scratch, pid_t pid)
{
    return !shell(scratch,
                  text_format(scratch->arena, "grep -q '^State:.[^Z]' /proc/%d/status", pid))
                .status;
}

static const char *log_path(struct scratch *scratch)
{
    const char *line = shell(scratch, "ls .local/state/dpengine/logs/*").out;
    return scratch_path(scratch, text_copy(scratch->arena, line, strcspn(line, "\n")));
}

static const char *outcomes(struct scratch *scratch)
{
    return scratch_sql(scratch,
                       "SELECT group_concat(state || ' ' || ifnull(exit_status, '-'), ', ')"
                       " FROM (SELECT * FROM runs ORDER BY id)");
}

static void the_log_has_what_was_printed_and_is_private(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(
        scratch, "task.sh",
        "printf '1%%\\r2%%\\r'; echo err >/dev/stderr; cat; echo $PYTHONUNBUFFERED; exit 7");
    scratch_write(scratch, "input", "given\n");
    // The substitution ends only when no process has either end of its pipe.
    struct outcome started =
        shell(scratch,
              text_format(scratch->arena,
                          "umask 0; id=$(%s run --cluster box.yaml --no-check --gpus 1 --detach -- "
                          "sh -c '%s; sh task.sh' <input 2>&1 7>&1) && echo \"[$id]\"",
                          scratch->program, UNTIL("end")));
    assert_string_equal(started.out, "[1]\n");
    struct process follower = DPENGINE_START(scratch, "logs", "-f", "run");
    struct process waiter = DPENGINE_START(scratch, "wait", "1");
    scratch_write(scratch, "end", "");
    assert_status(program_wait(scratch, waiter), 7);
    struct outcome followed = program_wait(scratch, follower);
    assert_status(followed, 0);
    assert_contains(followed.out, "unchecked (--no-check)\n1%\r2%\rerr\ngiven\n1\n");
    assert_string_equal(DPENGINE(scratch, "logs", "1").out, followed.out);
    assert_status(DPENGINE(scratch, "wait", "run"), 7);
    assert_string_equal(shell(scratch, "find .local/state/dpengine/logs -printf %y%m").out,
                        "d700f600");
}

static void what_cannot_run_fails_at_once(void **state)
{
    struct scratch *scratch = *state;
    const struct {
        const char *option, *message;
    } cases[] = {
        {"--memory=1TiB", "error: job \"main\" needs"}, {"--share=2", "share"},
        {"--output=json", "prints only the run's id"},  {"--time=0s", "--time"},
        {"--env=DPENGINE_NO_SUCH", "DPENGINE_NO_SUCH"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome =
            DPENGINE(scratch, RUN("1"), "--detach", cases[i].option, "--", "true");
        assert_status(outcome, 125);
        assert_string_equal(outcome.out, "");
        assert_contains(outcome.err, cases[i].message);
    }
    assert_string_equal(scratch_sql(scratch, "SELECT count(*) FROM runs"), "0\n");

    // Nobody would know its id.
    struct outcome unheard =
        shell(scratch,
              text_format(
                  scratch->arena,
                  "%s run --cluster box.yaml --no-check --gpus 1 --detach -- touch ran >/dev/full",
                  scratch->program));
    assert_status(unheard, 125);
    assert_null(scratch_read(scratch, "ran"));
    assert_string_equal(outcomes(scratch), "failed 125\n");

    assert_contains(DPENGINE(scratch, RUN("1"), "--detach", "--", "pyton").err,
                    "\"pyton\" cannot be run from here");
    assert_status(DPENGINE(scratch, "wait", "2"), 127);
    assert_contains(DPENGINE(scratch, "logs", "2").out, "error: cannot run \"pyton\"");
}

static void detached_runs_start_in_order(void **state)
{
    struct scratch *scratch = *state;
    assert_string_equal(DETACH(scratch, "4", HOLD).out, "1\n");
    for (int id = 2; id <= 5; id++)
        assert_string_equal(
            DETACH(scratch, "4",
                   text_format(scratch->arena, "printf %d >>order; exit $((%d %% 2 * %d))", id, id,
                               id))
                .out,
            text_format(scratch->arena, "%d\n", id));
    assert_eventually(strstr(DPENGINE(scratch, "logs", "5").out, "note: waiting for room"));
    assert_eventually(
        strstr(DPENGINE(scratch, "logs", "run").out, "\n\n==> run 2 (run) <==\nnote: waiting"));
    scratch_write(scratch, "end", "");
    struct outcome waited = DPENGINE(scratch, "wait", "5", "4", "3", "2");
    assert_status(waited, 3);
    assert_contains(waited.err, "run 5 (run) ended with status 5");
    assert_string_equal(scratch_read(scratch, "order"), "2345");
}

// As systemd's RemoveIPC does to /dev/shm.
static void runs_outlast_the_removal_of_their_leases(void **state)
{
    struct scratch *scratch = *state;
    DETACH(scratch, "4", TELL_AND_HOLD);
    DETACH(scratch, "4", "printf 2 >>order");
    DETACH(scratch, "4", "printf 3 >>order");
    pid_in(scratch, "task");
    assert_status(shell(scratch, "rm dpengine-*"), 0);
    assert_eventually(text_equal(shell(scratch, "ls | grep -c '^dpengine-[0-9a-f]*$'").out, "3\n"));
    assert_status(DPENGINE(scratch, RUN("1"), "--db", "other.db", "--", "true"), 125);
    scratch_write(scratch, "end", "");
    assert_status(DPENGINE(scratch, "wait", "1", "2", "3"), 0);
    assert_string_equal(scratch_read(scratch, "order"), "23");
}

static void cancel_stops_every_process_and_starts_nothing(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "child.sh", "echo $$ >$1; " UNTIL("end"));
    const char *script = "setsid sh child.sh a & (nohup env -i sh child.sh b >/dev/null 2>&1 &); "
                         "trap 'echo saved; exit 0' TERM; sh child.sh c & wait";
    DETACH(scratch, "4", script);
    pid_t pids[] = {pid_in(scratch, "a"), pid_in(scratch, "b"), pid_in(scratch, "c")};
    DETACH(scratch, "1", "touch ran");
    struct process foreground = DPENGINE_START(scratch, RUN("1"), "--wait", "--", "touch", "ran");
    assert_eventually(strstr(outcomes(scratch), "waiting -, waiting -"));

    struct outcome outcome = DPENGINE(scratch, "cancel", "run");
    assert_string_equal(outcome.out, "Cancelled run 1 (run).\n"
                                     "Cancelled run 2 (run), which had not started.\n"
                                     "Cancelled run 3 (run), which had not started.\n");
    for (size_t i = 0; i < COUNT_OF(pids); i++)
        assert_false(lives(scratch, pids[i]));
    assert_status(DPENGINE(scratch, RUN("4"), "--", "true"), 0);
    assert_status(program_wait(scratch, foreground), 143);
    assert_null(scratch_read(scratch, "ran"));
    assert_string_equal(outcomes(scratch),
                        "cancelled 143, cancelled 143, cancelled 143, finished 0\n");
    assert_contains(DPENGINE(scratch, "logs", "1").out, "saved\n");
    assert_contains(DPENGINE(scratch, "wait", "1").err, "run 1 (run) was cancelled by ");
    assert_string_equal(DPENGINE(scratch, "cancel", "1").out,
                        "Run 1 (run) has already ended: cancelled.\n");
}

static void a_waiting_run_that_gets_a_signal_is_cancelled(void **state)
{
    struct scratch *scratch = *state;
    DETACH(scratch, "4", HOLD);
    struct process run = DPENGINE_START(scratch, RUN("1"), "--wait", "--", "true");
    assert_eventually(strstr(outcomes(scratch), "waiting"));
    kill(run.pid, SIGHUP);
    assert_status(program_wait(scratch, run), 128 + SIGHUP);
    assert_string_equal(outcomes(scratch), "running -, cancelled 129\n");
}

static void the_gpus_stay_held_while_a_cancelled_task_saves(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(
        scratch, "task.sh",
        "trap 'echo >>terms; " UNTIL("saved") "; exit 0' TERM; echo $$ >task; " UNTIL("end"));
    struct process run =
        DPENGINE_START(scratch, RUN("4"), "--restarts", "3", "--", "sh", "task.sh");
    pid_in(scratch, "task");
    kill(run.pid, SIGSTOP);
    struct process cancel = DPENGINE_START(scratch, "cancel", "1");
    scratch_await(scratch, "terms", "\n");
    assert_status(DPENGINE(scratch, RUN("1"), "--name", "next", "--", "true"), 125);
    assert_true(lives(scratch, cancel.pid));
    scratch_write(scratch, "saved", "");
    assert_status(program_wait(scratch, cancel), 0);
    assert_status(program_wait(scratch, run), 143);
    assert_string_equal(scratch_read(scratch, "terms"), "\n");
    assert_string_equal(scratch_sql(scratch, "SELECT outcome FROM attempts"), "cancelled\n");
}

static void a_run_is_cancelled_during_its_check(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED "gpu all hang\n");
    assert_string_equal(
        DPENGINE(scratch, "run", "--gpus", "4", "--detach", "--", "touch", "ran").out, "1\n");
    assert_status(DPENGINE(scratch, "cancel", "1"), 0);
    standin_present(scratch, STANDIN_BRIDGED);
    assert_status(DPENGINE(scratch, "run", "--gpus", "4", "--no-check", "--", "true"), 0);
    assert_string_equal(outcomes(scratch), "cancelled 143, finished 0\n");
    assert_null(scratch_read(scratch, "ran"));
}

static void a_killed_dpengine_hangs_nothing(void **state)
{
    struct scratch *scratch = *state;
    DETACH(scratch, "4", "trap 'echo last words; exit' TERM; " TELL_AND_HOLD);
    pid_t task = pid_in(scratch, "task");
    struct process waiter = DPENGINE_START(scratch, "wait", "1");
    struct process follower = DPENGINE_START(scratch, "logs", "1", "-f");
    scratch_await(scratch, follower.out_path, "got");
    kill(pid_in(scratch, "leader"), SIGKILL);
    struct outcome waited = program_wait(scratch, waiter);
    assert_status(waited, 125);
    assert_contains(waited.err, "its tasks go on until they end, or until `dpengine cancel 1`");
    assert_true(lives(scratch, task));

    assert_status(DPENGINE(scratch, "cancel", "1"), 0);
    assert_false(lives(scratch, task));
    assert_contains(program_wait(scratch, follower).out, "last words\n");
    assert_string_equal(outcomes(scratch), "cancelled 143\n");

    DETACH(scratch, "4", HOLD);
    struct process queued = DPENGINE_START(scratch, RUN("1"), "--wait", "--", "true");
    assert_eventually(strstr(outcomes(scratch), "waiting"));
    waiter = DPENGINE_START(scratch, "wait", "3");
    assert_eventually(
        !shell(scratch,
               text_format(scratch->arena, "ls -l /proc/%d/fd | grep -q inotify", waiter.pid))
             .status);
    kill(queued.pid, SIGKILL);
    assert_status(program_wait(scratch, waiter), 125);
}

// Neither another user's run, nor a process that has been given the pid of a run's leader.
static void a_stranger_is_never_signalled(void **state)
{
    struct scratch *scratch = *state;
    DETACH(scratch, "4", TELL_AND_HOLD);
    pid_t task = pid_in(scratch, "task");
    scratch_sql(scratch, "UPDATE run SET user = 'bo'");
    struct outcome outcome = DPENGINE(scratch, "cancel", "1");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "run 1 (run) belongs to bo");
    assert_contains(DPENGINE(scratch, "logs", "1").err, "belongs to bo, and logs are private");
    assert_true(lives(scratch, task));
    scratch_write(scratch, "end", "");
    assert_status(DPENGINE(scratch, "wait", "1"), 0);

    struct process stranger =
        program_start(scratch, (struct start){.program = "sleep", .arguments = ARGUMENTS("600")});
    const char *order =
        text_format(scratch->arena,
                    "echo 1 %jx/0/ $(stat -Lc %%i /proc/self/ns/pid) $(cat "
                    "/proc/sys/kernel/random/boot_id) 0 0 "
                    "h | tee order | %s local-stop; sed s/^1/0/ order | %s local-stop",
                    (UINTMAX_C(1) << 62) + stranger.pid, scratch->program, scratch->program);
    outcome = shell(scratch, order);
    assert_status(outcome, 0);
    assert_string_equal(outcome.out, "");
    assert_true(lives(scratch, stranger.pid));
}

static void logs_says_why_there_is_none(void **state)
{
    struct scratch *scratch = *state;
    DPENGINE(scratch, RUN("1"), "--", "true");
    struct outcome outcome = DPENGINE(scratch, "logs", "1", "-f");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "run 1 (run) kept no log");

    DETACH(scratch, "1", "true");
    DPENGINE(scratch, "wait", "2");
    const char *path = log_path(scratch);
    assert_int_equal(unlink(path), 0);
    assert_contains(DPENGINE(scratch, "logs", "2").err, "the log of run 2 (run) has been removed");
    assert_int_equal(symlink(scratch_write(scratch, "secret", "key"), path), 0);
    outcome = DPENGINE(scratch, "logs", "2");
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, "not a plain file of yours");
}

static void large_logs_are_told_of_once_a_day(void **state)
{
    struct scratch *scratch = *state;
    assert_string_equal(DETACH(scratch, "1", "true").err, "");
    assert_status(shell(scratch, "cd .local/state/dpengine; truncate -s 2G logs/old.log; "
                                 "touch -d '31 days ago' logs/old.log logs-measured"),
                  0);
    const char *notice = DETACH(scratch, "1", "true").err;
    assert_contains(notice, "your logs take 2");
    assert_string_equal(DETACH(scratch, "1", "true").err, "");
    const char *advice = strchr(notice, '`') + 1;
    assert_status(shell(scratch, text_copy(scratch->arena, advice, strcspn(advice, "`"))), 0);
    assert_string_equal(shell(scratch, "ls .local/state/dpengine/logs | wc -l").out, "3\n");
}

static void logs_merges_the_files_of_a_log_dir(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml", "name: job\njobs: [{name: w, tasks: 2}]\n");
    scratch_write(scratch, "task.sh",
                  "if [ $RANK = 1 ]; then echo first; else " UNTIL("end") "; seq 9000; fi");
    struct process run = DPENGINE_START(scratch, "run", "job.yaml", ON_BOX, "--log-dir", "out",
                                        "--", "sh", "task.sh");
    scratch_await(scratch, run.out_path, "first");
    struct process follower = DPENGINE_START(scratch, "logs", "job", "-f");
    scratch_await(scratch, follower.out_path, "first");
    scratch_write(scratch, "end", "");
    const char *wanted = shell(scratch, "echo [w.0.1] first; seq -f '[w.0.0] %g' 9000").out;
    assert_string_equal(program_wait(scratch, follower).out, wanted);
    program_wait(scratch, run);
    assert_string_equal(DPENGINE(scratch, "logs", "1").out, wanted);

    DPENGINE(scratch, RUN("1"), "--log-dir", "out", "--", "echo", "alone");
    assert_string_equal(
        shell(scratch, text_format(scratch->arena, "cd / && %s logs 2", scratch->program)).out,
        "alone\n");
}

// The first leaves a process behind, the second keeps restarting, and the third waits for both.
static void time_counts_from_the_start_and_spans_restarts(void **state)
{
    struct scratch *scratch = *state;
    DPENGINE(scratch, RUN("2"), "--detach", "--time", "1s", "--", "sh", "-c",
             "setsid sh -c 'echo $$ >left; " UNTIL("end") "' &");
    DPENGINE(scratch, RUN("2"), "--detach", "--time", "1s", "--restarts", "1000", "--", "sh", "-c",
             "sleep 0.2; echo step $DPENGINE_ATTEMPT; kill -9 $$");
    DPENGINE(scratch, RUN("4"), "--detach", "--time", "1s", "--", "true");
    assert_status(DPENGINE(scratch, "wait", "1", "2", "3"), 124);
    assert_string_equal(outcomes(scratch), "timed_out 124, timed_out 124, finished 0\n");
    assert_false(lives(scratch, pid_in(scratch, "left")));
    assert_contains(DPENGINE(scratch, "logs", "1").out, "has reached its time limit of 1s");
    assert_string_equal(
        scratch_sql(scratch,
                    "SELECT outcome FROM attempts WHERE run_id = 2 ORDER BY number DESC LIMIT 1"),
        "timed_out\n");
}

static void a_task_may_detach_the_next_run(void **state)
{
    struct scratch *scratch = *state;
    assert_status(DPENGINE(scratch, RUN("4"), "--", "env", "-u", "CUDA_VISIBLE_DEVICES",
                           scratch->program, RUN("4"), "--detach", "--", "true"),
                  0);
    assert_status(DPENGINE(scratch, "wait", "2"), 0);
}

static void assert_no_store_gets_a_gpu(struct scratch *scratch)
{
    static const char *const stores[] = {"placements.db", "other.db"};
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        assert_status(DPENGINE(scratch, "run", "--gpus", "1", "--no-check", "--name", "next",
                               "--db", stores[i], "--", "true"),
                      125);
        assert_status(DPENGINE(scratch, "plan", "--gpus", "1", "--no-check", "--name", "next",
                               "--db", stores[i]),
                      3);
    }
}

static void a_forced_release_leaves_live_processes_their_gpus(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    DPENGINE(scratch, "run", "--gpus", "4", "--no-check", "--detach", "--", "sh", "-c",
             TELL_AND_HOLD);
    pid_t task = pid_in(scratch, "task");
    assert_contains(DPENGINE(scratch, "release", "1").err, "`dpengine cancel 1`");
    assert_contains(DPENGINE(scratch, "release", "1", "--force").err, "GPUs stay taken");
    assert_no_store_gets_a_gpu(scratch);
    assert_status(DPENGINE(scratch, "cancel", "1"), 0);
    assert_false(lives(scratch, task));

    // A run on a held plan, which is released from another store and then from its own.
    assert_status(DPENGINE(scratch, "plan", "--gpus", "4", "--no-check", "--name", "run"), 0);
    struct process run =
        DPENGINE_START(scratch, "run", "--gpus", "4", "--no-check", "--", "sh", "-c", HOLD);
    scratch_await(scratch, run.out_path, "got");
    const char *ref = shell(scratch, "printf $(id -un)/run").out;
    assert_status(DPENGINE(scratch, "release", ref, "--force", "--db", "other.db"), 0);
    assert_no_store_gets_a_gpu(scratch);
    assert_status(DPENGINE(scratch, "release", "run", "--force"), 0);
    assert_no_store_gets_a_gpu(scratch);
    assert_status(DPENGINE(scratch, "cancel", "run"), 0);

    // A held plan whose user has started a program by hand.
    assert_status(DPENGINE(scratch, "plan", "--gpus", "4", "--no-check", "--name", "editor"), 0);
    struct text busy = {.arena = scratch->arena};
    text_add_string(&busy, STANDIN_BRIDGED);
    for (int gpu = 0; gpu < 4; gpu++)
        text_add_format(&busy, "process %d %d 500 compute\n", gpu, getpid());
    standin_present(scratch, busy.bytes);
    assert_status(DPENGINE(scratch, "release", "editor", "--force"), 0);
    assert_no_store_gets_a_gpu(scratch);
    standin_present(scratch, STANDIN_BRIDGED);
    assert_status(DPENGINE(scratch, "run", "--gpus", "4", "--no-check", "--", "true"), 0);
}

// Another program has the store, so the failure is still being recorded when the time is up.
static void time_may_run_out_between_attempts(void **state)
{
    struct scratch *scratch = *state;
    struct process run = DPENGINE_START(scratch, RUN("1"), "--time", "1s", "--restarts", "5", "--",
                                        "sh", "-c", "echo $$ >task; " UNTIL("lock") "; exit 3");
    pid_in(scratch, "task");
    assert_status(shell(scratch, "sqlite3 $DPENGINE_DB '.timeout 60000' 'BEGIN IMMEDIATE' "
                                 "'.shell touch lock; sleep 1'"),
                  0);
    assert_status(program_wait(scratch, run), 124);
    assert_string_equal(outcomes(scratch), "timed_out 124\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DETACH_TEST(the_log_has_what_was_printed_and_is_private),
        DETACH_TEST(what_cannot_run_fails_at_once),
        DETACH_TEST(detached_runs_start_in_order),
        DETACH_TEST(runs_outlast_the_removal_of_their_leases),
        DETACH_TEST(cancel_stops_every_process_and_starts_nothing),
        DETACH_TEST(a_waiting_run_that_gets_a_signal_is_cancelled),
        DETACH_TEST(the_gpus_stay_held_while_a_cancelled_task_saves),
        DETACH_TEST(a_run_is_cancelled_during_its_check),
        DETACH_TEST(a_killed_dpengine_hangs_nothing),
        DETACH_TEST(a_stranger_is_never_signalled),
        DETACH_TEST(logs_says_why_there_is_none),
        DETACH_TEST(large_logs_are_told_of_once_a_day),
        DETACH_TEST(logs_merges_the_files_of_a_log_dir),
        DETACH_TEST(time_counts_from_the_start_and_spans_restarts),
        DETACH_TEST(time_may_run_out_between_attempts),
        DETACH_TEST(a_task_may_detach_the_next_run),
        DETACH_TEST(a_forced_release_leaves_live_processes_their_gpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

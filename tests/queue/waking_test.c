// What starts a waiting run, and in which order, on the real program.
#include <string.h>

#include "tests/queue/lab.h"

// It adds its name to the file "order".
static struct process queue_up(struct scratch *scratch, enum user user, const char *name,
                               const char *options)
{
    struct process run = start_as(
        scratch, user,
        text_format(scratch->arena, "run --no-check --wait --name %s %s -- sh -c 'echo %s >>order'",
                    name, options, name));
    scratch_await(scratch, run.err_path, "waiting for room");
    return run;
}

static void hold(struct scratch *scratch, const char *name, const char *options)
{
    const char *words = text_format(scratch->arena, "plan --no-check --name %s %s", name, options);
    assert_status(run_as(scratch, CY, words), 0);
}

static void users_alternate_in_the_order_that_status_shows(void **state)
{
    struct scratch *scratch = *state;
    if (!has_real_users())
        skip();
    hold(scratch, "most", "--gpus 3");
    hold(scratch, "last", "--gpus 1 --hold 1h");
    const char *names[] = {"a1", "a2", "a3", "a4", "b1", "b2", "c1"};
    struct process runs[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        runs[i] = queue_up(scratch, *names[i] - 'a', names[i], "--gpus 1");
    const char *order = "a1\nb1\nc1\na2\nb2\na3\na4\n";
    struct outcome shown = run_as(scratch, BO, "status -o csv | grep waiting | cut -d, -f2");
    assert_string_equal(shown.out, order);
    assert_status(run_as(scratch, CY, "release last"), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_status(program_wait(scratch, runs[i]), 0);
    assert_string_equal(scratch_read(scratch, "order"), order);
}

static void a_run_waits_only_behind_those_that_could_use_its_gpus(void **state)
{
    struct scratch *scratch = *state;
    hold(scratch, "a100", "--gpus 1 --model A100 --hold 1h");
    hold(scratch, "l40s", "--gpus 2 --model L40S --hold 1h");
    struct process large[] = {queue_up(scratch, ANN, "model", "--gpus 2 --model A100"),
                              queue_up(scratch, ANN, "memory", "--gpus 2 --memory 60GiB")};
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "0,1");
    struct process seeing = queue_up(scratch, ANN, "visible", "--gpus 2");
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", NULL);
    struct process small = queue_up(scratch, ANN, "small", "--gpus 1 --share 0.5");

    assert_status(run_as(scratch, CY, "release l40s"), 0);
    assert_status(program_wait(scratch, small), 0);
    assert_status(run_as(scratch, CY, "release a100"), 0);
    assert_status(program_wait(scratch, seeing), 0);
    for (size_t i = 0; i < COUNT_OF(large); i++)
        assert_status(program_wait(scratch, large[i]), 0);
    assert_string_equal(scratch_read(scratch, "order"), "small\nmodel\nmemory\nvisible\n");
}

static void status_shows_last_the_runs_that_others_pass(void **state)
{
    struct scratch *scratch = *state;
    hold(scratch, "endless", "--gpus 1");
    hold(scratch, "brief", "--gpus 3 --hold 1h");
    queue_up(scratch, ANN, "all1", "--gpus 4");
    queue_up(scratch, ANN, "all2", "--gpus 4");
    struct process one = queue_up(scratch, ANN, "one", "--gpus 1");
    const char *names = "status -o csv | grep waiting | cut -d, -f2";
    assert_eventually(text_equal(run_as(scratch, BO, names).out, "one\nall1\nall2\n"));
    assert_string_equal(run_as(scratch, BO, "status | grep -c 'held with no end'").out, "2\n");
    assert_status(run_as(scratch, CY, "release brief"), 0);
    assert_status(program_wait(scratch, one), 0);
}

static void a_stuck_run_that_is_slow_to_wake_has_nobody_refused(void **state)
{
    struct scratch *scratch = *state;
    hold(scratch, "endless", "--gpus 1");
    hold(scratch, "brief", "--gpus 3 --hold 1h");
    queue_up(scratch, ANN, "all", "--gpus 4");
    const char *store = text_format(scratch->arena, "%d/store.db", FIRST_UID + ANN);
    const char *keep_locked = ".shell sh -c 'echo locked >lock; " UNTIL("unlock") "'";
    program_start(scratch, (struct start){.program = "sqlite3",
                                          .arguments = ARGUMENTS(store, ".timeout 60000",
                                                                 "BEGIN EXCLUSIVE", keep_locked)});
    scratch_await(scratch, "lock", "locked");
    assert_status(run_as(scratch, CY, "release brief"), 0);
    struct process hasty = start_as(scratch, BO, "run --no-check --gpus 3 -- true");
    usleep(200000); // time for it to be refused
    scratch_write(scratch, "unlock", "");
    assert_status(program_wait(scratch, hasty), 0);
}

static void a_run_starts_when_a_stranger_has_left_and_a_hold_has_expired(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "standin",
                  text_format(scratch->arena, LAB_GPUS "process 0 %d 9000 compute\n", getpid()));
    hold(scratch, "brief", "--gpus 1 --hold 1s");
    struct process run = queue_up(scratch, ANN, "all", "--gpus 4");
    scratch_write(scratch, "standin", LAB_GPUS);
    assert_status(program_wait(scratch, run), 0);
}

static void the_next_run_starts_when_the_first_is_suspended(void **state)
{
    struct scratch *scratch = *state;
    hold(scratch, "all", "--gpus 4 --hold 1h");
    struct process first = queue_up(scratch, ANN, "first", "--gpus 4");
    struct process second = queue_up(scratch, ANN, "second", "--gpus 4");
    suspend(scratch, first);
    assert_contains(run_as(scratch, BO, "status").out, "suspended");
    assert_status(run_as(scratch, CY, "release all"), 0);
    assert_status(program_wait(scratch, second), 0);
    kill(first.pid, SIGCONT);
    assert_status(program_wait(scratch, first), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LAB_TEST(users_alternate_in_the_order_that_status_shows),
        LAB_TEST(a_run_waits_only_behind_those_that_could_use_its_gpus),
        LAB_TEST(status_shows_last_the_runs_that_others_pass),
        LAB_TEST(a_stuck_run_that_is_slow_to_wake_has_nobody_refused),
        LAB_TEST(a_run_starts_when_a_stranger_has_left_and_a_hold_has_expired),
        LAB_TEST(the_next_run_starts_when_the_first_is_suspended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

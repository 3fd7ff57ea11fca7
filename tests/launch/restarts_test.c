// Failures, blame and restarts, on hosts that the doubles in tests/launchers stand for.
#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"

#define THREE_HOSTS "cluster: {hosts: [{names: 'n[0-2]', gpus: {count: 0}}]}\n"
#define TWO_TASKS \
    "jobs: [{name: w, tasks: 2, device: cpu, max_tasks_per_host: 1, command: [sh, task]}]\n"
#define RUN(scratch, ...) DPENGINE(scratch, "run", "job.yaml", __VA_ARGS__)
#define FOREVER UNTIL("never")

// The task's script can ask `is RANK ATTEMPT`, and wait with `await FILE`.
static void write_job(struct scratch *scratch, const char *request, const char *script)
{
    scratch_write(scratch, "job.yaml", text_format(scratch->arena, "name: job\n%s", request));
    scratch_write(
        scratch, "task",
        text_format(scratch->arena,
                    "is() { [ $RANK = $1 ] && [ $DPENGINE_ATTEMPT = $2 ]; }\n"
                    "await() { " UNTIL("$1") "; }\n"
                                             "echo start $DPENGINE_ATTEMPT $TEST_HOST\n%s\n",
                    script));
    scratch_setenv(scratch, "DPENGINE_LOST_AFTER", "2s");
}

static const char *attempts(struct scratch *scratch)
{
    return scratch_sql(scratch, "select number, outcome, exit_status, blamed_host, blamed_physical "
                                "from attempts order by run_id, number");
}

static const char *evidence(struct scratch *scratch)
{
    return scratch_sql(scratch, "select evidence from attempts");
}

static const char *drains(struct scratch *scratch)
{
    return scratch_sql(scratch, "select count(*) from events where kind like 'drain%'");
}

static void a_crash_is_retried_in_place_by_the_same_agents(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS,
              "is 0 0 && touch up && await never\n"
              "is 1 0 && await up && echo it broke && exit 3; exit 0");
    struct outcome outcome = RUN(scratch, "--restarts=2", "--no-check");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "[w:1] start 1 n1\n");
    assert_string_equal(attempts(scratch), "0|failed|3||\n1|finished|0||\n");
    assert_contains(scratch_sql(scratch, "select last_lines from attempts"), "it broke");
    assert_string_equal(shell(scratch, "sort launches").out, "n0\nn1\n");
}

static void what_a_failed_task_left_is_gone_before_it_starts_again(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, "jobs: [{name: w, replicas: 2, device: cpu, command: [sh, task]}]\n",
              "[ $DPENGINE_REPLICA = 1 ] && await done && exit\n"
              "is 0 1 && { ls saved; touch done; exit; }\n"
              "setsid sh -c 'trap \"sleep 0.3; touch saved; exit\" TERM; touch up; " FOREVER "' &\n"
              "await up; exit 1");
    struct outcome outcome = RUN(scratch, "--restarts=1", ON_BOX);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "[w.0:0] saved\n");
}

static void a_gpu_that_fails_after_a_crash_is_drained_and_replaced(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, "jobs: [{name: w, device: gpu, command: [sh, task]}]\n",
              "echo on $CUDA_VISIBLE_DEVICES; is 0 1 && exit\n"
              "echo gpu $CUDA_VISIBLE_DEVICES flipped-bit >>$STANDIN_MACHINE; exit 1");
    standin_present(scratch, "gpus 2 81920 none NVIDIA A100 80GB PCIe\n");
    struct outcome outcome = RUN(scratch, "--restarts=1", "--on-drain",
                                 "echo \"$DPENGINE_GPU $DPENGINE_REASON\" >>told; exit 7");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "on 0\nstart 1\non 1\n");
    assert_contains(outcome.err, "the command for drains exited with status 7");
    assert_string_equal(scratch_sql(scratch, "select outcome, blamed_physical from attempts"),
                        "failed|0\nfinished|\n");
    assert_true(strncmp(scratch_read(scratch, "told"), "0 ", 2) == 0);

    outcome = RUN(scratch, "--restarts=1");
    assert_status(outcome, 1);
    assert_contains(outcome.err, "no spare is left");
    assert_contains(outcome.err, "--exclude=");
    assert_string_equal(drains(scratch), "2\n");
}

#define LOSE_N1                                                 \
    "is 1 0 && await up && touch n1.dead && kill -9 $PPID $$\n" \
    "is 0 0 && touch up && await n1.dead && echo Connection reset by peer && exit 1; exit 0"

static void a_lost_host_is_blamed_and_not_the_peer_that_noticed(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS, LOSE_N1);
    assert_status(RUN(scratch, "--no-check"), 125);
    assert_string_equal(attempts(scratch), "0|host_lost|125|n1|\n");
    assert_string_equal(scratch_sql(scratch, "select first_failed_task from placements"), "\n");
}

static void only_the_ranks_of_a_lost_host_move(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS, LOSE_N1);
    struct outcome outcome = RUN(scratch, "--restarts=1", "--spares=1");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "[w:0] start 1 n0\n");
    assert_contains(outcome.out, "[w:1] start 1 n2\n");
    assert_string_equal(attempts(scratch), "0|host_lost|125|n1|\n1|finished|0||\n");
    assert_string_equal(drains(scratch), "0\n");
}

// The agent is suspended, so its task is all that is left of the host.
static void a_task_that_is_cut_off_writes_nothing_once_it_is_replaced(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS,
              "is 0 0 && await never\n"
              "is 1 0 && echo $PPID $$ >pids && kill -STOP $PPID &&\n"
              "    while [ -e box.yaml ]; do echo old >>writes; sleep 0.02; done\n"
              "is 1 1 && echo new >>writes && sleep 0.3; exit 0");
    assert_status(RUN(scratch, "--restarts=1", "--no-check"), 0);
    assert_string_equal(shell(scratch, "uniq writes").out, "old\nnew\n");
    assert_eventually(
        shell(scratch, "read a t <pids; grep -s '^State:.[^Z]' /proc/$t/status").status);
}

static void tasks_outlast_a_pause_of_their_leader(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS, "sleep 100 & echo $! >pid$RANK; await end; kill $!");
    struct process run = DPENGINE_START(scratch, "run", "job.yaml", "--restarts=1", "--no-check");
    scratch_await(scratch, "pid1", "\n");
    kill(run.pid, SIGSTOP);
    assert_eventually(!shell(scratch, "grep '^State:.T' /proc/$(cat pid1)/status").status);
    scratch_write(scratch, "end", "");
    kill(run.pid, SIGCONT);
    assert_status(program_wait(scratch, run), 0);
    assert_string_equal(attempts(scratch), "0|finished|0||\n");
}

static void hosts_that_fall_silent_together_are_waited_for(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS, "echo $PPID >agent$RANK; await end");
    struct process run = DPENGINE_START(scratch, "run", "job.yaml", "--restarts=1", "--no-check");
    scratch_await(scratch, "agent0", "\n");
    scratch_await(scratch, "agent1", "\n");
    shell(scratch, "kill -STOP $(cat agent?); sleep 2.5; touch end; kill -CONT $(cat agent?)");
    assert_status(program_wait(scratch, run), 0);
    assert_string_equal(attempts(scratch), "0|finished|0||\n");
}

// On more than 32 hosts, n0 and n1 share a launcher.
static void hosts_that_share_a_launcher_restart_together(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch,
              "cluster: {hosts: [{names: 'n[0-33]', gpus: {count: 0}}]}\n"
              "jobs: [{name: w, replicas: 33, device: cpu, max_tasks_per_host: 1, "
              "command: [sh, task]}]\n",
              "echo $TEST_HOST >>hosts$DPENGINE_ATTEMPT; case $TEST_HOST/$DPENGINE_ATTEMPT in\n"
              "n0/0) touch up; await never ;; n2/0) await hosts1 ;;\n"
              "n1/0) await up; touch n1.dead; kill -9 $PPID $$ ;; esac");
    assert_status(RUN(scratch, "--restarts=1", "--no-check"), 0);
    assert_string_equal(shell(scratch, "sort hosts1").out, "n0\nn33\n");
    assert_string_equal(attempts(scratch), "0|host_lost|125|n1|\n1|finished|0||\n");
}

static void a_host_that_answers_again_is_not_blamed_for_its_agent(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS,
              "is 1 0 || exit 0; setsid sh -c 'sleep 1; touch survived' & sleep 0.2; kill -9 "
              "$PPID; wait");
    struct outcome outcome = RUN(scratch, "--restarts=1", "--no-check");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "[w:1] start 1 n1\n");
    assert_string_equal(attempts(scratch), "0|host_lost|125||\n1|finished|0||\n");
    assert_null(scratch_read(scratch, "survived"));
}

static void a_hang_names_the_task_that_was_stopped(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS,
              "echo step 1; is 1 0 && kill -STOP $$\n"
              "while [ -e box.yaml ]; do echo still waiting; sleep 0.1; done");
    assert_status(RUN(scratch, "--hang-after=1s", "--progress=step \\d", "--no-check"), 124);
    assert_string_equal(attempts(scratch), "0|hung|124||\n");
    assert_contains(evidence(scratch), "task:1 on n1 was stopped by a signal");
}

static void a_host_is_swapped_on_suspicion_and_a_bug_is_called_one(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS, "[ $TEST_HOST = n1 ] && exit 5; exit 0");
    struct outcome outcome = RUN(scratch, "--restarts=9", "--progress=start", "--no-check");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "[w:1] start 2 n2\n");

    write_job(scratch, THREE_HOSTS TWO_TASKS, "[ $RANK = 1 ] && exit 5; exit 0");
    outcome = RUN(scratch, "--restarts=9", "--progress=start", "--no-check");
    assert_status(outcome, 5);
    assert_contains(outcome.err, "the cause is the program");
    assert_string_equal(attempts(scratch), "0|failed|5||\n1|failed|5||\n2|finished|0||\n"
                                           "0|failed|5||\n1|failed|5||\n2|failed|5||\n");
    assert_string_equal(drains(scratch), "0\n");
}

static void a_replica_restarts_without_its_sibling_or_the_router(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch,
              THREE_HOSTS "jobs:\n"
                          "- {name: s, replicas: 2, device: cpu, command: [sh, task]}\n"
                          "- {name: router, device: cpu, service: true, command: [sh, task]}\n",
              "touch $DPENGINE_JOB$DPENGINE_REPLICA.$DPENGINE_ATTEMPT\n"
              "[ $DPENGINE_JOB = router ] && await never\n"
              "await router0.0; [ $DPENGINE_REPLICA = 0 ] && is 0 0 && exit 1; await s0.1");
    assert_status(RUN(scratch, "--restarts=1", "--no-check"), 0);
    assert_string_equal(shell(scratch, "echo *.[01]").out, "router0.0 s0.0 s0.1 s1.0\n");
    assert_string_equal(attempts(scratch), "0|failed|1||\n1|finished|0||\n");
}

static void the_last_spare_goes_to_one_of_two_replicas(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch,
              "cluster: {hosts: [{names: n0, gpus: {count: 2}}, {names: n1, gpus: {count: 1}}]}\n"
              "jobs: [{name: w, replicas: 2, command: [sh, task]}]\n",
              "is 0 0 || exit 0; [ $DPENGINE_REPLICA = 0 ] && touch up && await never\n"
              "await up; touch n0.dead; kill -9 $PPID $$");
    struct outcome outcome = RUN(scratch, "--restarts=1", "--no-check");
    assert_status(outcome, 125);
    assert_contains(outcome.out, "[w.0:0] start 1 n1\n");
    assert_contains(outcome.err, "replica:1 is not started again: no spare is left");
    assert_contains(outcome.err, "--exclude=n0\n");
}

static void a_cancelled_run_has_no_failed_task_and_no_restart(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS, "echo $$ >pid$RANK; await never");
    struct process run = DPENGINE_START(scratch, "run", "job.yaml", "--restarts=1", "--no-check");
    scratch_await(scratch, "pid0", "\n");
    scratch_await(scratch, "pid1", "\n");
    // As scancel may, it reaches a task first.
    shell(scratch, text_format(scratch->arena, "kill $(cat pid1); sleep 0.1; kill %d", run.pid));
    assert_status(program_wait(scratch, run), 143);
    assert_string_equal(attempts(scratch), "0|cancelled|143||\n");
    assert_string_equal(scratch_sql(scratch, "select first_failed_task from placements"), "\n");
}

static void bad_rules_start_nothing(void **state)
{
    struct scratch *scratch = *state;
    write_job(scratch, THREE_HOSTS TWO_TASKS, "");
    assert_contains(RUN(scratch, "--progress=step (").err, "cannot read the progress pattern");
    assert_contains(RUN(scratch, "--hang-after=0s").err, "at least 1s");
    assert_null(scratch_read(scratch, "launches"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOX_TEST(a_crash_is_retried_in_place_by_the_same_agents),
        BOX_TEST(what_a_failed_task_left_is_gone_before_it_starts_again),
        BOX_TEST(a_gpu_that_fails_after_a_crash_is_drained_and_replaced),
        BOX_TEST(a_lost_host_is_blamed_and_not_the_peer_that_noticed),
        BOX_TEST(only_the_ranks_of_a_lost_host_move),
        BOX_TEST(a_task_that_is_cut_off_writes_nothing_once_it_is_replaced),
        BOX_TEST(tasks_outlast_a_pause_of_their_leader),
        BOX_TEST(hosts_that_fall_silent_together_are_waited_for),
        BOX_TEST(hosts_that_share_a_launcher_restart_together),
        BOX_TEST(a_host_that_answers_again_is_not_blamed_for_its_agent),
        BOX_TEST(a_hang_names_the_task_that_was_stopped),
        BOX_TEST(a_host_is_swapped_on_suspicion_and_a_bug_is_called_one),
        BOX_TEST(a_replica_restarts_without_its_sibling_or_the_router),
        BOX_TEST(the_last_spare_goes_to_one_of_two_replicas),
        BOX_TEST(a_cancelled_run_has_no_failed_task_and_no_restart),
        BOX_TEST(bad_rules_start_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

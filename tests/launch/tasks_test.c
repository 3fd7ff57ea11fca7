// What a task starts with, and how it is reached, on this machine and under an agent alike.
#include <fcntl.h>
#include <sched.h>

#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"
#include "workflow/run/ports.h"

static const char *const HOSTS[] = {"localhost", "n0"};

static void write_request(struct scratch *scratch, const char *host, const char *gpus,
                          const char *job)
{
    scratch_write(scratch, "job.yaml",
                  text_format(scratch->arena,
                              "name: job\ncluster: {hosts: [{names: %s, gpus: {%s}}]}\n"
                              "jobs: [{name: w, %s}]\n",
                              host, gpus, job));
}

#define RUN "run", "job.yaml", "--no-check"

// A file describes all four GPUs, and a control group shows the task's host only some of them.
static void gpus_have_the_indices_of_the_tasks_own_cuda(void **state)
{
    struct scratch *scratch = *state;
    const char *uuids =
        text_format(scratch->arena, "%s,%s", standin_uuid(scratch, 3), standin_uuid(scratch, 1));
    const char *gpus = text_format(scratch->arena, "count: 2, uuids: [%s]", uuids);
    const struct pair cases[] = {
        {"", "3,1"}, {"gpu 0 hidden\ngpu 2 hidden\n", "1,0"}, {"gpu 2 lost\n", uuids}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        standin_present(scratch,
                        text_format(scratch->arena, STANDIN_BRIDGED "%s", cases[i / 2].key));
        write_request(
            scratch, HOSTS[i % 2], gpus,
            "devices_per_task: 2, command: echo $CUDA_VISIBLE_DEVICES $DPENGINE_GPU_UUIDS");
        assert_string_equal(DPENGINE(scratch, RUN).out,
                            text_format(scratch->arena, "%s %s\n", cases[i / 2].value, uuids));
    }
    standin_present(scratch, STANDIN_BRIDGED);
    scratch_write(scratch, "mps/control", "");
    scratch_setenv(scratch, "CUDA_MPS_PIPE_DIRECTORY", scratch_path(scratch, "mps"));
    assert_string_equal(DPENGINE(scratch, RUN).out,
                        text_format(scratch->arena, "%s %s\n", uuids, uuids));
}

static void tasks_have_the_users_limits_and_threads(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "n0.env", "ulimit -Sn 200\n");
    scratch_setenv(scratch, "DPENGINE_NIC", "stale");
    scratch_setenv(scratch, "OMPI_MCA_btl", "tcp");
    for (size_t i = 0; i < COUNT_OF(HOSTS); i++) {
        write_request(scratch, HOSTS[i], "count: 0",
                      "tasks: 20, command: 'echo $(ulimit -n) $OMP_NUM_THREADS $OMPI_MCA_btl "
                      "$DPENGINE_NIC$DPENGINE_LIMITS$OMPI_COMM_WORLD_SIZE.'");
        const char *script = text_format(
            scratch->arena, "ulimit -Sn 40; '%s' run job.yaml --no-check | cut -d' ' -f2- | uniq",
            scratch->program);
        assert_string_equal(shell(scratch, script).out, "40 1 tcp .\n");
    }
    static const struct pair cases[] = {{"tasks: 1", "[]"},
                                        {"tasks: 2, cpus: 3.5", "[3]"},
                                        {"tasks: 2, env: {OMP_NUM_THREADS: '7'}", "[7]"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_request(scratch, "n0", "count: 0",
                      text_format(scratch->arena, "%s, command: 'echo \"[$OMP_NUM_THREADS]\"'",
                                  cases[i].key));
        assert_contains(DPENGINE(scratch, RUN).out, cases[i].value);
    }
}

static void no_task_is_bound_to_fewer_cpus_than_it_asked_for(void **state)
{
    struct scratch *scratch = *state;
    int cpu = sched_getcpu();
    const char *all = shell(scratch, "grep Cpus_allowed_list /proc/self/status").out;
    const char *one = text_format(scratch->arena, "Cpus_allowed_list:\t%d\n", cpu);
    const struct pair cases[] = {{"cpus: 1", one}, {"cpus: 1.5", all}, {"cpus: 1, tasks: 2", all}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        write_request(scratch, HOSTS[i % 2],
                      text_format(scratch->arena, "count: 2, cpu_affinity: ['%d', '%d']", cpu, cpu),
                      text_format(scratch->arena,
                                  "%s, command: grep Cpus_allowed_list /proc/self/status",
                                  cases[i / 2].key));
        assert_contains(DPENGINE(scratch, RUN).out, cases[i / 2].value);
    }
}

// The batch script of a one-node job, in a container that has no scontrol.
static void slurms_variables_follow_the_plan_without_an_agent(void **state)
{
    struct scratch *scratch = *state;
    static const struct pair inherited[] = {{"SLURM_JOB_ID", "7"},        {"SLURM_PROCID", "0"},
                                            {"SLURM_NTASKS", "1"},        {"SLURM_NNODES", "4"},
                                            {"SLURM_CPUS_PER_TASK", "6"}, {"PATH", "/absent"}};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        scratch_setenv(scratch, inherited[i].key, inherited[i].value);
    const char *echo = "echo $SLURM_PROCID/$SLURM_NTASKS $SLURM_LOCALID/$SLURM_NTASKS_PER_NODE "
                       "$SLURM_NODEID/$SLURM_NNODES $SLURM_CPUS_PER_TASK";
    scratch_write(scratch, "job.yaml", "name: job\njobs: [{name: w, device: cpu, tasks: 3}]\n");
    assert_contains(DPENGINE(scratch, RUN, "--", "/bin/sh", "-c", echo).out,
                    "[w:2] 2/3 2/3 0/1 6\n");
    assert_string_equal(
        DPENGINE(scratch, "run", "--gpus", "0", "--no-check", "--", "/bin/sh", "-c", echo).out,
        "0/ 0/ 0/1 6\n");
}

// This process stands for slurmstepd. It signals the run alone, as with Slurm's control groups, and
// then the run's process group, as `scancel --full` does.
static void slurms_signals_arrive_once_whoever_else_gets_them(void **state)
{
    struct scratch *scratch = *state;
    scratch_setenv(scratch, "SLURM_JOB_ID", "7");
    scratch_setenv(scratch, "PATH", "/absent");
    scratch_write(scratch, "task",
                  "trap 'echo heard' USR1; trap 'echo last; exit' USR2; echo up\n"
                  "while [ -e task ]; do (trap '' USR1; exec /bin/sleep 0.02); done");
    struct process run =
        DPENGINE_START(scratch, "run", "--gpus", "0", "--no-check", "--", "/bin/sh", "task");
    scratch_await(scratch, run.out_path, "up\n");
    kill(run.pid, SIGUSR1);
    scratch_await(scratch, run.out_path, "heard\n");
    kill(run.pid, SIGSTOP); // or a second copy could merge with the first
    kill(-run.pid, SIGUSR1);
    scratch_await(scratch, run.out_path, "heard\nheard\n");
    kill(run.pid, SIGCONT);
    kill(run.pid, SIGUSR2);
    assert_string_equal(program_wait(scratch, run).out, "up\nheard\nheard\nlast\n");
}

static void signals_pass_while_nobody_reads_the_output(void **state)
{
    struct scratch *scratch = *state;
    for (size_t i = 0; i < COUNT_OF(HOSTS); i++) {
        int ends[2];
        assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
        scratch_write(scratch, "said", "");
        // Together they overfill the pipe, and then they fill the run's own queue.
        scratch_write(scratch, "task",
                      "trap 'echo heard >>said' USR1\n"
                      "(trap '' USR1; yes $(seq 99) | head -c 200000; echo full >>said\n"
                      "until [ $(wc -l <said) -ge 2 ]; do sleep 0.02; done; exec yes $(seq 99)) &\n"
                      "wait; wait");
        write_request(scratch, HOSTS[i], "count: 0", "tasks: 2, command: [sh, task]");
        struct process run = program_start(
            scratch, (struct start){.arguments = ARGUMENTS(RUN), .output_fd = ends[1]});
        scratch_await(scratch, "said", "full\nfull\n");
        kill(run.pid, SIGUSR1);
        scratch_await(scratch, "said", "heard\nheard\n");
        kill(run.pid, SIGTERM);
        assert_status(program_wait(scratch, run), 128 + SIGTERM);
        close(ends[0]);
        close(ends[1]);
    }
}

static void a_closed_pipe_ends_tasks_that_ignore_sigpipe(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "task", "trap '' PIPE; while [ -e task ]; do echo y; done");
    for (size_t i = 0; i < COUNT_OF(HOSTS); i++) {
        write_request(scratch, HOSTS[i], "count: 0", "tasks: 2, command: [sh, task]");
        const char *script =
            text_format(scratch->arena, "{ '%s' run job.yaml --no-check; echo =$? >&2; } | head -1",
                        scratch->program);
        assert_contains(shell(scratch, script).err, "=141\n");
    }
}

static void the_port_search_never_repeats_a_try(void **state)
{
    struct arena *arena = ((struct scratch *)*state)->arena;
    for (int run = 1; run <= 2 * PORT_COUNT; run++) {
        const char *identity = text_format(arena, "%d", run);
        bool tried[PORT_COUNT] = {0};
        struct tasks tasks = {0};
        for (int try = 1; try <= PORT_TRIES; try++) {
            ports_move(&tasks, identity, try);
            uint16_t port = task_port(&tasks, &(struct task){0});
            assert_false(tried[port - FIRST_PORT]);
            tried[port - FIRST_PORT] = true;
        }
    }
}

static void launchers_that_would_leave_the_plan_are_caught(void **state)
{
    struct scratch *scratch = *state;
    static const struct pair cases[] = {
        {"torchrun --rdzv_backend=c10d a.py", "torchrun numbers job w's hosts by itself"},
        {"deepspeed --num_gpus 2 a.py", "leave out --num_gpus"},
        {"deepspeed --include localhost:0,1 a.py", "takes the GPUs in its --include"},
        {"deepspeed a.py --num_gpus 2; go --strategy deepspeed; torchrun --node-rank 0 a.py", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_request(scratch, "localhost", "count: 4",
                      text_format(scratch->arena,
                                  "tasks: 2, devices_per_task: 2, command: 'exit; %s'",
                                  cases[i].key));
        struct outcome outcome = DPENGINE(scratch, RUN);
        assert_status(outcome, i == 1 ? 125 : 0);
        if (cases[i].value)
            assert_contains(outcome.err, cases[i].value);
        else
            assert_null(strstr(outcome.err, "note:"));
    }
}

static void secrets_on_the_command_line_are_not_stored(void **state)
{
    struct outcome outcome =
        DPENGINE(*state, "run", "--gpus", "0", "--no-check", "--", "sh", "-c",
                 "HF_TOKEN=hunter2 printenv HF_TOKEN; echo $1", "--api-key", "hunter3");
    assert_string_equal(outcome.out, "hunter2\nhunter3\n");
    scratch_setenv(*state, "WANDB_API_KEY", "hunter4");
    outcome = DPENGINE(*state, "run", "--gpus", "0", "--no-check", "--env", "DB_PASSWORD=hunter5",
                       "--", "echo", "hunter4", "a/hunter5/b");
    assert_string_equal(outcome.out, "hunter4 a/hunter5/b\n");
    assert_string_equal(scratch_sql(*state, "SELECT command FROM runs WHERE id = 2"),
                        "echo '<withheld>' 'a/<withheld>/b'\n");
    assert_status(shell(*state, "grep -q hunter \"$DPENGINE_DB\"*"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOX_TEST(gpus_have_the_indices_of_the_tasks_own_cuda),
        BOX_TEST(tasks_have_the_users_limits_and_threads),
        BOX_TEST(no_task_is_bound_to_fewer_cpus_than_it_asked_for),
        BOX_TEST(slurms_variables_follow_the_plan_without_an_agent),
        BOX_TEST(slurms_signals_arrive_once_whoever_else_gets_them),
        BOX_TEST(signals_pass_while_nobody_reads_the_output),
        BOX_TEST(a_closed_pipe_ends_tasks_that_ignore_sigpipe),
        BOX_TEST(the_port_search_never_repeats_a_try),
        BOX_TEST(launchers_that_would_leave_the_plan_are_caught),
        BOX_TEST(secrets_on_the_command_line_are_not_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

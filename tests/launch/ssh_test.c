// Runs and imports through the double of ssh in tests/launchers.
#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"
#include "workflow/agents/ssh.h"

#define RUN "dpengine run job.yaml --no-check "

// Each host has its own folder for leases.
static void write_pool(struct scratch *scratch, const char *keys, const char *job)
{
    for (int i = 0; i < 2; i++) {
        scratch_write(scratch, text_format(scratch->arena, "n%d/folder", i), "");
        scratch_write(scratch, text_format(scratch->arena, "n%d.env", i),
                      "export DPENGINE_CLAIMS_DIR=$PWD/$TEST_HOST\n");
    }
    scratch_write(
        scratch, "job.yaml",
        text_format(scratch->arena,
                    "name: job\ncluster: {%s, hosts: [{names: 'n[0-1]', gpus: {count: 0}}]}\n"
                    "jobs: [{name: w, device: cpu, %s}]\n",
                    keys, job));
}

static struct outcome script(struct scratch *scratch, const char *text)
{
    scratch_setenv(scratch, "PROGRAM", scratch->program);
    return shell(scratch,
                 text_format(scratch->arena, "dpengine() { \"$PROGRAM\" \"$@\"; }; %s", text));
}

static void a_task_gets_the_users_variables_but_not_the_logins(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: ssh", "env: {A: job, B: job}");
    struct outcome outcome = script(
        scratch,
        "mkdir here; umask 027; export HF_HOME='/a b' A=shell DISPLAY=:0 TMUX=t SSH_AUTH_SOCK=s;"
        "cp job.yaml here; cd here; " RUN "--env B=given --env DISPLAY -- sh -c '"
        "echo ${TEST_HOST%?} $HF_HOME $A $B $DISPLAY ${TMUX-no} ${SSH_AUTH_SOCK-no} $(umask) "
        "${PWD##*/}'");
    assert_status(outcome, 0);
    // Either box may be the first to answer.
    assert_string_equal(outcome.out, "n /a b job given :0 no no 0027 here\n");
}

static void a_bad_variable_is_refused_without_showing_its_value(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: ssh", "command: 'true'");
    static const struct pair cases[] = {{"=secret", "variable's name"},
                                        {"1A=secret", "variable's name"},
                                        {"A secret", "variable's name"},
                                        {"RANK=secret", "the plan sets it"},
                                        {"UNSET", "export UNSET first"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = DPENGINE(scratch, "run", "job.yaml", "--env", cases[i].key);
        assert_status(outcome, 125);
        assert_contains(outcome.err, cases[i].value);
        assert_null(strstr(outcome.err, "secret"));
    }
    assert_null(scratch_read(scratch, "launches"));
}

static void input_arrives_exactly_and_the_rest_is_left(void **state)
{
    struct scratch *scratch = *state;
    static const char *const launchers[] = {"launcher: ssh", "launcher: mpirun"};
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        write_pool(scratch, launchers[i], "tasks: 1");
        struct outcome outcome = script(
            scratch, "cat \"$PROGRAM\" | " RUN "-- cat | cmp - \"$PROGRAM\"; seq 3 >list;"
                     "one() { " RUN "-- sh -c 'read a; echo task $a'; " RUN "-- true; cat; };"
                     "seq 3 | one; one <list");
        assert_string_equal(outcome.out, "task 1\n2\n3\ntask 1\n2\n3\n");
    }
}

static void output_that_is_lost_fails_the_run(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: ssh", "command: [seq, '3']");
    struct outcome outcome = script(scratch, RUN ">/dev/full");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "No space left on device");
}

static void only_the_first_of_several_tasks_gets_the_input(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: ssh", "tasks: 2, max_tasks_per_host: 1");
    assert_string_equal(script(scratch, "seq 5 | " RUN "-- wc -l | sort").out,
                        "[w:0] 5\n[w:1] 0\n");
}

static void input_that_a_launcher_has_damaged_stops_the_task(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: mpirun", "hosts: n0");
    scratch_write(scratch, "n0.env", "exec < <(sed -u s/14142/14143/)\n");
    struct outcome outcome = script(scratch, "echo $((7071 * 2)) | " RUN "-- cat");
    assert_status(outcome, 125);
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, "lost part of the task's input");
}

static void a_task_is_stopped_when_its_run_is_killed(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: ssh", "command: [sh, task]");
    scratch_write(scratch, "task", "trap 'echo yes >stopped; exit' TERM; echo up; " UNTIL("never"));
    struct process run = DPENGINE_START(scratch, "run", "job.yaml", "--no-check");
    scratch_await(scratch, run.out_path, "up");
    kill(run.pid, SIGKILL);
    assert_eventually(scratch_read(scratch, "stopped"));
}

static void a_host_that_ssh_cannot_enter_is_passed_over(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: ssh", "command: 'echo $TEST_HOST'");
    scratch_write(scratch, "n0.dead", "Welcome\nHost key verification failed.\r\n");
    struct outcome outcome = DPENGINE(scratch, "run", "job.yaml");
    assert_status(outcome, 0);
    assert_string_equal(outcome.out, "n1\n");
    assert_contains(outcome.err, "type `ssh n0` once");
}

static void only_a_login_that_sshd_dropped_is_tried_again(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: ssh", "hosts: n0, command: 'echo $TEST_HOST'");
    scratch_write(scratch, "n0.busy", "");
    scratch_write(scratch, "n0.env", "[ -e second ] || touch second n0.busy\n");
    assert_string_equal(DPENGINE(scratch, "run", "job.yaml", "--no-check").out, "n0\n");
    assert_string_equal(scratch_read(scratch, "launches"), "n0\nn0\nn0\nn0\n");

    scratch_write(scratch, "launches", "");
    scratch_write(
        scratch, "n0.dead",
        "u@gate: Permission denied (publickey).\nConnection closed by UNKNOWN port 65535\n");
    assert_status(DPENGINE(scratch, "run", "job.yaml", "--no-check"), 125);
    assert_string_equal(scratch_read(scratch, "launches"), "n0\n");
}

static void a_host_without_the_active_environment_is_passed_over(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: ssh", "hosts: n0, command: 'echo ran'");
    // The task's host is this one, so it is told of another folder.
    scratch_write(scratch, "n0.env", "exec < <(exec sed -u '/^@dpengine 1 w /s/venv/none/')\n");
    struct outcome outcome = script(scratch, "mkdir venv; export VIRTUAL_ENV=$PWD/venv; " RUN);
    assert_status(outcome, 125);
    assert_contains(outcome.err, "/none is missing there; make it at that path");

    outcome = script(scratch, "export VIRTUAL_ENV=$PWD/venv; " RUN "--wait");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "/none is missing there");
    assert_null(strstr(outcome.err, "waiting for room"));
}

static void an_example_is_planned_and_never_reached(void **state)
{
    struct scratch *scratch = *state;
    write_pool(scratch, "launcher: ssh, example: true", "command: 'true'");
    assert_status(DPENGINE(scratch, "run", "job.yaml", "--dry-run"), 0);
    assert_status(DPENGINE(scratch, "plan", "job.yaml"), 0);
    struct outcome run = DPENGINE(scratch, "run", "job.yaml"),
                   check = DPENGINE(scratch, "check", "job");
    assert_status(run, 125);
    assert_status(check, 2);
    assert_contains(run.err, "is an example");
    assert_contains(check.err, "is an example");
    assert_null(scratch_read(scratch, "launches"));
}

static void give_gpus(struct scratch *scratch, int host, const char *machine)
{
    const char *path = scratch_write(scratch, text_format(scratch->arena, "machine%d", host),
                                     text_format(scratch->arena, "host %d\n%s", host, machine));
    scratch_write(scratch, text_format(scratch->arena, "n%d.env", host),
                  text_format(scratch->arena, "printf hello; export STANDIN_MACHINE=%s\n", path));
}

static void import_prints_every_host_or_nothing(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    give_gpus(scratch, 0, STANDIN_BRIDGED);
    give_gpus(scratch, 1, STANDIN_NVSWITCH);
    struct outcome outcome = DPENGINE(scratch, "import", "ssh", "n[0-1]", "n0");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "launcher: ssh\n");
    assert_contains(outcome.out, standin_uuid(scratch, 3));
    assert_contains(outcome.out, "H100");
    assert_contains(outcome.err, "must know them: n[0-1]");

    give_gpus(scratch, 2, "nvml-error 18\n");
    scratch_write(scratch, "n3.dead", "u@n3: Permission denied (publickey,password).\n");
    scratch_write(scratch, "n4.dead", "kex_exchange_identification: Connection closed\n");
    scratch_write(scratch, "n5.env", "printf 'error: no room\\n  = help: more\\n' >&2; exit 2\n");
    outcome = DPENGINE(scratch, "import", "ssh", "n[0-5]");
    assert_status(outcome, 1);
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, "note: n2: ");
    assert_contains(outcome.err, "`ssh-copy-id n3`");
    assert_contains(outcome.err, "n5: it said: no room\n");
    assert_contains(outcome.err, "n4: ssh exited with status 255: kex_exchange_identification");
    assert_contains(outcome.err, "dpengine import ssh 'n[0-1]'");

    outcome = DPENGINE(scratch, "import", "ssh", "n0", "alias");
    assert_status(outcome, 2);
    assert_contains(outcome.err, "n0 and alias are one machine");
}

static void import_reads_hostfiles(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, STANDIN_BRIDGED);
    give_gpus(scratch, 0, STANDIN_BRIDGED);
    give_gpus(scratch, 1, STANDIN_NVSWITCH);
    scratch_write(scratch, "hosts", "\xef\xbb\xbf# the lab\r\nn0 slots=4\r\n\r\nn1\r\nn0\r\n");
    const char *expected = DPENGINE(scratch, "import", "ssh", "n[0-1]").out;
    assert_contains(expected, "n1");
    assert_string_equal(DPENGINE(scratch, "import", "ssh", "./hosts").out, expected);
    assert_string_equal(script(scratch, "echo n1 | dpengine import ssh n0 -").out, expected);

    scratch_write(scratch, "hosts.dead", "");
    assert_contains(DPENGINE(scratch, "import", "ssh", "hosts").err, "write ./hosts");
    scratch_write(scratch, "launches", "");
    scratch_write(scratch, "hosts", "n0\n$(id)\n");
    assert_status(DPENGINE(scratch, "import", "ssh", "./hosts"), 2);
    assert_string_equal(scratch_read(scratch, "launches"), "");
}

static void import_refuses_what_is_no_list_of_hosts(void **state)
{
    struct scratch *scratch = *state;
    static const char *const lists[] = {"u@n0", "-oProxyCommand=x", "n0;id", "n[1-513]", "", NULL};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        assert_status(DPENGINE(scratch, "import", "ssh", "--", lists[i]), 2);
    assert_null(scratch_read(scratch, "launches"));
}

static void only_an_address_that_others_can_use_is_taken(void **state)
{
    struct arena *arena = ((struct scratch *)*state)->arena;
    assert_string_equal(ssh_address(arena, "192.0.2.1 5000 192.0.2.7 22", false), "192.0.2.7");
    assert_null(ssh_address(arena, "192.0.2.1 5000 192.0.2.7 22", true));
    assert_null(ssh_address(arena, "127.0.0.1 5000 127.0.1.1 22", false));
    assert_null(ssh_address(arena, "fe80::1%eth0 5000 fe80::2%eth0 22", false));
    assert_null(ssh_address(arena, "", false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOX_TEST(a_task_gets_the_users_variables_but_not_the_logins),
        BOX_TEST(a_bad_variable_is_refused_without_showing_its_value),
        BOX_TEST(input_arrives_exactly_and_the_rest_is_left),
        BOX_TEST(output_that_is_lost_fails_the_run),
        BOX_TEST(only_the_first_of_several_tasks_gets_the_input),
        BOX_TEST(input_that_a_launcher_has_damaged_stops_the_task),
        BOX_TEST(a_task_is_stopped_when_its_run_is_killed),
        BOX_TEST(a_host_that_ssh_cannot_enter_is_passed_over),
        BOX_TEST(only_a_login_that_sshd_dropped_is_tried_again),
        BOX_TEST(a_host_without_the_active_environment_is_passed_over),
        BOX_TEST(an_example_is_planned_and_never_reached),
        BOX_TEST(import_prints_every_host_or_nothing),
        BOX_TEST(import_reads_hostfiles),
        BOX_TEST(import_refuses_what_is_no_list_of_hosts),
        BOX_TEST(only_an_address_that_others_can_use_is_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Runs and checks on several hosts, through the doubles in tests/launchers.
#include "tests/launch/fixtures.h"
#include "workflow/agents/wire.h"

#define THREE_HOSTS "cluster: {hosts: [{names: 'n[0-2]', gpus: {count: 2}}]}\n"
#define ONE_EACH "device: cpu, max_tasks_per_host: 1"

static void write_request(struct scratch *scratch, const char *rest)
{
    scratch_write(scratch, "job.yaml", text_format(scratch->arena, "name: job\n%s\n", rest));
}

static void tasks_start_on_their_hosts_with_what_export_says(void **state)
{
    struct scratch *scratch = *state;
    scratch_setenv(scratch, "NCCL_DEBUG", "INFO");
    write_request(
        scratch, THREE_HOSTS
        "framework: tensorflow\n"
        "jobs:\n"
        "- {name: w, tasks: 3, env: {TOKEN: \"a b\\n%|\"}, command: 'env >$DPENGINE_JOB$RANK'}\n"
        "- {name: ps, device: cpu, hosts: n2, command: 'env >ps0'}");
    assert_status(DPENGINE(scratch, "run", "job.yaml", "--no-check"), 0);
    json_t *tasks = DPENGINE_JSON(scratch, "export", "job", "--to", "env", "-o", "json"), *value;
    assert_int_equal(json_array_size(tasks), 4);
    for (size_t i = 0; i < 4; i++) {
        json_t *task = json_array_get(tasks, i);
        const char *name,
            *got = scratch_read(
                scratch, text_format(scratch->arena, "%s%zu", json_text_at(task, "job"), i % 3));
        assert_contains(got,
                        text_format(scratch->arena, "TEST_HOST=%s\n", json_text_at(task, "host")));
        json_object_foreach(json_at(task, "env"), name,
                            value) if (!strstr(name, "PORT") &&
                                       !strstr(name, "TF_")) // a port in use moves them all
            assert_contains(got,
                            text_format(scratch->arena, "%s=%s\n", name, json_string_value(value)));
        assert_null(strstr(got, "OMPI_"));
    }
    assert_contains(scratch_read(scratch, "w2"), "\"task\":{\"type\":\"w\",\"index\":2}}\n");
    assert_contains(scratch_read(scratch, "w2"), "TOKEN=a b\n%|\n");
    assert_null(strstr(scratch_read(scratch, "ps0"), "TOKEN"));
}

static void plan_contacts_nobody_and_run_checks_every_host(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch,
                  THREE_HOSTS "jobs: [{name: w, tasks: 2, " ONE_EACH ", command: [seq, '20000']}]");
    json_t *plan = DPENGINE_JSON(scratch, "plan", "job.yaml", "-o", "json");
    assert_string_equal(json_text_at(plan, "assignments.1.check"), "unchecked");
    assert_null(scratch_read(scratch, "launches"));

    struct outcome outcome = DPENGINE(scratch, "run", "job.yaml");
    assert_status(outcome, 0);
    scratch_write(scratch, "lines", outcome.out);
    assert_string_equal(shell(scratch, "sort -u lines | grep -c '^\\[w:[01]\\] [0-9]*$'").out,
                        "40000\n");
    assert_string_equal(
        scratch_sql(scratch, "select distinct host from checks where result = 'passed' order by 1"),
        "n0\nn1\n");
}

static void a_run_says_that_it_skipped_the_check_of_other_hosts(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, THREE_HOSTS "jobs: [{name: w, tasks: 3, command: ['true']}]");
    struct outcome outcome = DPENGINE(scratch, "run", "job.yaml", "--no-check");
    assert_status(outcome, 0);
    assert_contains(outcome.err, "3 devices unchecked (--no-check)");
    assert_contains(DPENGINE(scratch, "plan", "job.yaml").out, "unchecked (on other hosts)");
}

// pip moves the old file to another folder before it deletes it.
static void a_run_that_waits_through_an_upgrade_starts(void **state)
{
    struct scratch *scratch = *state;
    const char *jobs = THREE_HOSTS "jobs: [{name: w, tasks: 6, command: [echo, started]}]";
    write_request(scratch, jobs);
    scratch_write(scratch, "other.yaml", text_format(scratch->arena, "name: other\n%s\n", jobs));
    assert_status(DPENGINE(scratch, "plan", "other.yaml"), 0);
    const char *copy = text_format(scratch->arena, "cp '%s' .", build_path(scratch, "dpengine"));
    assert_status(shell(scratch, copy), 0);
    struct process run = program_start(
        scratch, (struct start){.program = "./dpengine",
                                .arguments = ARGUMENTS("run", "job.yaml", "--wait", "--no-check")});
    scratch_await(scratch, run.err_path, "wait");
    assert_status(shell(scratch, "mv dpengine old && cp old dpengine && rm old"), 0);
    assert_status(DPENGINE(scratch, "release", "other"), 0);
    struct outcome outcome = program_wait(scratch, run);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "started");
}

static void a_host_that_does_not_answer_is_named_and_routed_around(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, THREE_HOSTS "jobs: [{name: w, tasks: 2, " ONE_EACH
                                       ", command: 'echo $TEST_HOST'}]");
    scratch_write(scratch, "n1.dead", "");
    for (int checked = 0; checked <= 1; checked++) {
        struct outcome outcome =
            DPENGINE(scratch, "run", "job.yaml", checked ? "--fresh" : "--no-check");
        assert_status(outcome, 0);
        assert_contains(outcome.err, "did not answer: mpirun said: cannot connect to n1");
        assert_contains(outcome.out, "] n0\n");
        assert_contains(outcome.out, "] n2\n");
    }
    scratch_write(scratch, "n2.dead", "");
    assert_status(DPENGINE(scratch, "run", "job.yaml"), 125);
    assert_string_equal(
        scratch_sql(scratch, "select count(*) from placements where ended_at is null"), "0\n");
}

static void a_hung_host_is_given_up_on(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, THREE_HOSTS "jobs: [{name: w, hosts: n0, command: 'true'}]");
    scratch_write(scratch, "bin/mpirun",
                  "#!/bin/sh\n[ \"$*\" = \"${*%agent*}\" ] || exec sleep 600\n");
    assert_status(shell(scratch, "chmod +x bin/mpirun"), 0);
    scratch_setenv(scratch, "PATH",
                   text_format(scratch->arena, "%s/bin:/usr/bin:/bin", scratch->folder));
    scratch_setenv(scratch, "DPENGINE_HOST_TIMEOUT", "1s");
    struct outcome outcome = DPENGINE(scratch, "run", "job.yaml", "--no-check");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "n0 did not answer: nothing came within 1 s");
}

static void a_launcher_that_does_not_work_blames_no_host(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, THREE_HOSTS "jobs: [{name: w, command: 'true'}]");
    scratch_write(scratch, "n0.dead", "");
    scratch_write(scratch, "localhost.dead", "");
    struct outcome outcome = DPENGINE(scratch, "run", "job.yaml", "--no-check");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "mpirun starts nothing, even on this machine");

    scratch_setenv(scratch, "PATH", scratch->folder);
    outcome = DPENGINE(scratch, "run", "job.yaml", "--no-check");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "ssh, which is not in PATH");
    write_request(scratch, "cluster: {launcher: mpirun, hosts: [{names: n0}]}\n"
                           "jobs: [{name: w, device: cpu, command: 'true'}]");
    outcome = DPENGINE(scratch, "run", "job.yaml", "--no-check");
    assert_contains(outcome.err, "mpirun, which is not in PATH");
}

static void failures_and_signals_cross_hosts(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, "cluster: {hosts: [{names: 'localhost,n1', gpus: {count: 0}}]}\n"
                           "jobs: [{name: w, tasks: 2, " ONE_EACH
                           ", command: 'trap \"[ $RANK = 0 ] || exit 5\" USR1; "
                           "echo up$RANK; " UNTIL("never") "'}]");
    struct process run = DPENGINE_START(scratch, "run", "job.yaml", "--no-check");
    scratch_await(scratch, run.out_path, "up0");
    scratch_await(scratch, run.out_path, "up1");
    kill(run.pid, SIGUSR1);
    struct outcome outcome = program_wait(scratch, run);
    assert_status(outcome, 5);
    assert_contains(outcome.err, "task:1 failed on n1 with status 5; stopping 1 other task");
    assert_string_equal(scratch_read(scratch, "launches"), "n1\n");
}

static void a_task_does_not_outlive_its_agent(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, THREE_HOSTS "jobs: [{name: w, command: [sh, task]}]");
    scratch_write(scratch, "task",
                  "trap 'echo yes >stopped; exit' TERM; kill -9 $PPID; " UNTIL("never"));
    assert_status(DPENGINE(scratch, "run", "job.yaml", "--no-check"), 125);
    scratch_await(scratch, "stopped", "yes");
}

static void a_task_never_starts_on_what_a_launcher_left_of_its_orders(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "n0.env", "exec < <(grep --line-buffered -v CUDA_VISIBLE_DEVICES)\n");
    write_request(scratch, THREE_HOSTS "jobs: [{name: w, hosts: n0, command: touch ran}]");
    struct outcome outcome = DPENGINE(scratch, "run", "job.yaml", "--no-check");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "the launcher lost part");
    assert_null(scratch_read(scratch, "ran"));
}

static void a_gpu_leased_on_another_host_is_passed_over(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "n0.env", "export DPENGINE_CLAIMS_DIR=$PWD/n0\n");
    scratch_write(scratch, "n0/folder", "");
    write_request(scratch, THREE_HOSTS "jobs: [{name: w, hosts: n0, command: '" HOLD_TEXT "'}]");
    struct process first = DPENGINE_START(scratch, "run", "job.yaml", "--no-check", "--db", "a.db");
    scratch_await(scratch, first.out_path, "got 0.");
    struct process second =
        DPENGINE_START(scratch, "run", "job.yaml", "--no-check", "--db", "b.db");
    scratch_await(scratch, second.out_path, "got 1.");
    assert_contains(scratch_read(scratch, second.err_path), "GPU 0 is leased by");
    scratch_write(scratch, "end", "");
    assert_status(program_wait(scratch, first), 0);
    assert_status(program_wait(scratch, second), 0);
    assert_string_equal(
        shell(scratch, "sqlite3 b.db 'select r.id, number, attempt.placement, attempt.outcome"
                       " from run r join attempt on run = r.id'")
            .out,
        "1|0|2|finished\n");
}

#define ON_N0(gpus, keys)                                         \
    "cluster: {hosts: [{names: n0, gpus: {count: 1" gpus "}}]}\n" \
    "jobs: [{name: w, share: 0.5, " keys "}]"

// A share is that fraction of the GPU's memory, even if its own cluster file states none.
static void an_agent_counts_a_share_of_memory_as_a_hold_does(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "n0.env", "export DPENGINE_CLAIMS_DIR=$PWD/n0\n");
    scratch_write(scratch, "n0/folder", "");
    write_request(scratch, ON_N0("", "command: '" HOLD_TEXT "'"));
    struct process first = DPENGINE_START(scratch, "run", "job.yaml", "--no-check", "--db", "a.db");
    scratch_await(scratch, first.out_path, "got 0.");
    write_request(scratch, ON_N0(", memory: 10GiB", "memory: 9GiB, command: 'true'"));
    struct outcome outcome = DPENGINE(scratch, "run", "job.yaml", "--no-check", "--db", "b.db");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "GPU 0 is leased by");
    write_request(scratch, ON_N0(", memory: 10GiB", "memory: 5GiB, command: 'true'"));
    assert_status(DPENGINE(scratch, "run", "job.yaml", "--no-check", "--db", "b.db"), 0);
}

static void messages_of_two_hosts_survive_being_interleaved(void **state)
{
    struct arena *arena = ((struct scratch *)*state)->arena;
    char bytes[1000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)i;
    struct text lines[2] = {{.arena = arena}, {.arena = arena}};
    for (uint32_t host = 0; host < 2; host++)
        wire_add(&lines[host], &(struct message){host, VERB_OUTPUT, 9, bytes, sizeof bytes}, true);

    struct wire_reader reader = {.input.arena = arena};
    struct message message;
    wire_receive(&reader, "a banner\n", 9);
    for (size_t at = 0; at < lines[0].length; at += WIRE_FRAME)
        for (int host = 0; host < 2; host++)
            wire_receive(&reader, lines[host].bytes + at, WIRE_FRAME);
    assert_true(wire_next(&reader, &message) && message.verb == VERB_NOISE);
    for (uint32_t host = 0; host < 2; host++) {
        assert_true(wire_next(&reader, &message) && message.host == host &&
                    message.length == sizeof bytes);
        assert_memory_equal(message.bytes, bytes, sizeof bytes);
    }
    assert_false(wire_next(&reader, &message));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOX_TEST(tasks_start_on_their_hosts_with_what_export_says),
        BOX_TEST(plan_contacts_nobody_and_run_checks_every_host),
        BOX_TEST(a_run_says_that_it_skipped_the_check_of_other_hosts),
        BOX_TEST(a_run_that_waits_through_an_upgrade_starts),
        BOX_TEST(a_host_that_does_not_answer_is_named_and_routed_around),
        BOX_TEST(a_hung_host_is_given_up_on),
        BOX_TEST(a_launcher_that_does_not_work_blames_no_host),
        BOX_TEST(failures_and_signals_cross_hosts),
        BOX_TEST(a_task_does_not_outlive_its_agent),
        BOX_TEST(a_task_never_starts_on_what_a_launcher_left_of_its_orders),
        BOX_TEST(a_gpu_leased_on_another_host_is_passed_over),
        BOX_TEST(an_agent_counts_a_share_of_memory_as_a_hold_does),
        BOX_TEST(messages_of_two_hosts_survive_being_interleaved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// What is tested, how much of it, and whose GPUs are left alone.
#include <signal.h>
#include <stdlib.h>

#include "tests/support/standin.h"

#define SMALL "gpus 4 2 switch NVIDIA H100 80GB HBM3\n"

static void plan_job(struct scratch *scratch, const char *name, const char *keys)
{
    scratch_write(scratch, "job.yaml",
                  text_format(scratch->arena, "name: %s\njobs: [{name: w, %s}]\n", name, keys));
    assert_status(DPENGINE(scratch, "plan", "job.yaml"), 0);
}

static const char *values_of(struct scratch *scratch, const char *test)
{
    return scratch_sql(scratch,
                       text_format(scratch->arena,
                                   "SELECT CAST(value AS INTEGER) FROM checks WHERE test = "
                                   "'%s' AND result = 'passed' ORDER BY physical",
                                   test));
}

static uint64_t most_allocated(struct scratch *scratch)
{
    uint64_t most = 0;
    for (const char *at = standin_calls(scratch); (at = strstr(at, "allocated ")); at++)
        most = MAX(most, strtoull(strchr(at + strlen("allocated "), ' '), NULL, 10));
    return most;
}

static void the_cpu_runs_the_kernels_too(void **state)
{
    plan_job(*state, "j",
             "device: cpu, mesh: {shape: [2], axes: [tp]}, "
             "tensors: [{name: t, shape: [5, 7], dtype: bf16, shard: [null, tp]}]");
    assert_string_equal(values_of(*state, "memory"), "65536\n");
    assert_string_equal(values_of(*state, "tensors"), "70\n");
}

static void a_cpu_only_samples_huge_tensors(void **state)
{
    plan_job(*state, "j",
             "device: cpu, tasks: 5000, "
             "tensors: [{name: t, shape: [1000000, 1000000], dtype: complex128}]");
    assert_string_equal(values_of(*state, "tensors"), "33554432\n");
    assert_contains(scratch_sql(*state, "SELECT detail FROM checks WHERE result = 'unchecked'"),
                    "only a sample of 32MiB is tested");
}

static void a_cpu_fills_all_that_is_asked_for(void **state)
{
    plan_job(*state, "j",
             "device: cpu, tasks: 2, tensors: [{name: t, shape: [4097, 1025], dtype: float32}]");
    assert_string_equal(values_of(*state, "tensors"), "33595400\n");
    assert_string_equal(scratch_sql(*state, "SELECT count(*) FROM checks WHERE result != 'passed'"),
                        "0\n");
}

static void the_memory_asked_for_and_the_shards_are_filled(void **state)
{
    standin_present(*state, SMALL);
    plan_job(*state, "j",
             "memory: 1MiB, mesh: {shape: [2], axes: [tp]}, "
             "tensors: [{name: t, shape: [64, 101], dtype: float32, shard: [null, tp]}]");
    assert_string_equal(values_of(*state, "memory"), "1061632\n1061632\n");
    assert_string_equal(values_of(*state, "tensors"), "13056\n12800\n");
    assert_string_equal(values_of(*state, "arithmetic"), "3\n3\n");
}

static void a_gpu_that_uses_the_hosts_memory_can_be_asked_for_some(void **state)
{
    standin_present(*state, "gpus 1 4 none NVIDIA GB10\ngpu 0 unified\n");
    plan_job(*state, "j", "memory: 1MiB");
    assert_string_equal(values_of(*state, "memory"), "1048576\n");
}

static void memory_that_cannot_be_had_is_no_fault(void **state)
{
    standin_present(*state, "gpus 2 2 none L4\nprocess 0 4000001 1 display\n");
    plan_job(*state, "j", "memory: 1536KiB");
    assert_string_equal(scratch_sql(*state, "SELECT physical FROM assignments; SELECT detail FROM "
                                            "checks WHERE result = 'busy'"),
                        "1\nout of memory: 1.5MiB is needed, and 1021.9KiB can be had\n");
}

static void quick_copies_round_the_ring_and_full_between_all(void **state)
{
    standin_present(*state, SMALL "gpu 3 last-cell\n");
    assert_status(DPENGINE(*state, "check"), 0);
    assert_contains(standin_calls(*state), "copy 3 0\n");
    assert_null(strstr(standin_calls(*state), "copy 0 2\n"));
    assert_true(most_allocated(*state) < 1 << 19);

    struct outcome outcome = DPENGINE(*state, "check", "--level", "full", "-o", "csv");
    assert_status(outcome, 4);
    assert_contains(outcome.out, "passed,memory,passed,1964112,bytes,10 patterns and complements");
    assert_contains(outcome.out, text_format(((struct scratch *)*state)->arena,
                                             "3,%s,failed,memory,failed", standin_uuid(*state, 3)));
    assert_contains(standin_calls(*state), "copy 0 2\n");
}

static void no_check_takes_more_than_its_part_of_a_shared_gpu(void **state)
{
    standin_present(*state, "gpus 2 8 switch H100\n");
    plan_job(*state, "j", "tasks: 2, share: 0.125");
    assert_status(DPENGINE(*state, "check", "j", "--level", "full"), 0);
    assert_in_range(most_allocated(*state), 1 << 18, 1 << 20);
    assert_string_equal(values_of(*state, "memory-bandwidth"), "");
}

static void only_free_gpus_are_checked(void **state)
{
    standin_present(*state, SMALL);
    plan_job(*state, "j", "device: 'gpu:0'");
    assert_status(DPENGINE(*state, "drain", "localhost:1", "--reason", "fan"), 0);
    standin_present(*state, SMALL "process 2 4000001 1 compute\n");
    struct outcome outcome = DPENGINE(*state, "check");
    assert_status(outcome, 0);
    assert_contains(outcome.out, ":0 busy (start): placement 1 holds it");
    assert_contains(outcome.out, ":1 unchecked (start): it is drained");
    assert_contains(outcome.out, ":2 busy (start): it is in use by process 4000001");
    const char *calls = standin_calls(*state);
    assert_true(strstr(calls, "open 3") && !strstr(calls, "open 0") && !strstr(calls, "open 1") &&
                !strstr(calls, "open 2"));

    assert_contains(DPENGINE(*state, "check", "--drained").out, "2 busy, 2 passed.");
    assert_contains(DPENGINE(*state, "status").out, "fan");
}

static void gpus_are_held_while_they_are_checked(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 1 2 none H100\ngpu 0 hang\n");
    struct process check = DPENGINE_START(scratch, "check");
    scratch_await(scratch, "standin.log", "allocated");
    scratch_write(scratch, "job.yaml", "name: j\njobs: [{name: w}]\n");
    assert_status(DPENGINE(scratch, "plan", "job.yaml", "--no-check"), 3);
    assert_status(DPENGINE(scratch, "plan", "job.yaml", "--no-check", "--db", "other.db"), 3);
    assert_contains(DPENGINE(scratch, "check").out, "1 busy.");

    kill(-check.pid, SIGINT);
    program_wait(scratch, check);
    assert_status(DPENGINE(scratch, "plan", "job.yaml", "--no-check"), 0);
}

static void a_running_placement_is_not_disturbed(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, SMALL);
    struct process run = DPENGINE_START(scratch, "run", "--gpus", "2", "--name", "j", "--", "sh",
                                        "-c", "echo started; exec sleep 600");
    scratch_await(scratch, run.out_path, "started");
    standin_present(scratch, SMALL);
    struct outcome outcome = DPENGINE(scratch, "check", "j", "--level", "full");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "it is in use, so only its health was read");
    assert_string_equal(
        json_text_at(DPENGINE_JSON(scratch, "show", "j", "-o", "json"), "assignments.0.check"),
        "passed");

    standin_present(scratch, SMALL "gpu 1 old-ecc\n");
    assert_status(DPENGINE(scratch, "check", "j"), 4);
    assert_string_equal(standin_calls(scratch), "");
    kill(run.pid, SIGTERM);
    program_wait(scratch, run);
}

static void an_ended_placement_is_checked_where_it_is_still_free(void **state)
{
    standin_present(*state, SMALL);
    plan_job(*state, "old", "tasks: 2");
    assert_status(DPENGINE(*state, "release", "old"), 0);
    plan_job(*state, "new", "device: 'gpu:0'");
    standin_present(*state, SMALL "gpu 1 stuck-address\n");
    struct outcome outcome = DPENGINE(*state, "check", "old");
    assert_status(outcome, 4);
    assert_contains(outcome.out, ":0 busy (start): placement 2 holds it");
    assert_null(strstr(standin_calls(*state), "open 0"));
    assert_string_equal(
        scratch_sql(*state, "SELECT placement_id, physical FROM checks WHERE result = 'failed'"),
        "1|1\n");
    assert_status(DPENGINE(*state, "check", "nobody"), 2);
}

static void devices_on_unreachable_hosts_are_listed_as_unchecked(void **state)
{
    scratch_setenv(*state, "SLURM_JOB_ID", "7");
    scratch_write(*state, "job.yaml",
                  "name: j\ncluster: {hosts: [{names: far, gpus: {count: 2}}]}\n"
                  "jobs: [{name: w, tasks: 2}]\n");
    assert_status(DPENGINE(*state, "plan", "job.yaml", "--no-check"), 0);
    struct outcome outcome = DPENGINE(*state, "check", "j");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "far:1 unchecked (start): its host cannot be reached from here");
    assert_contains(outcome.out, "2 unchecked.");
}

static void mig_instances_are_checked_apart(void **state)
{
    standin_present(*state, STANDIN_MIG "gpu 3 flipped-bit\n");
    struct outcome outcome = DPENGINE(*state, "check");
    assert_status(outcome, 4);
    assert_contains(outcome.out, "1 failed, 3 passed.");
    assert_null(strstr(standin_calls(*state), "copy"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_cpu_runs_the_kernels_too),
        SCRATCH_TEST(a_cpu_only_samples_huge_tensors),
        SCRATCH_TEST(a_cpu_fills_all_that_is_asked_for),
        SCRATCH_TEST(the_memory_asked_for_and_the_shards_are_filled),
        SCRATCH_TEST(a_gpu_that_uses_the_hosts_memory_can_be_asked_for_some),
        SCRATCH_TEST(memory_that_cannot_be_had_is_no_fault),
        SCRATCH_TEST(quick_copies_round_the_ring_and_full_between_all),
        SCRATCH_TEST(no_check_takes_more_than_its_part_of_a_shared_gpu),
        SCRATCH_TEST(only_free_gpus_are_checked),
        SCRATCH_TEST(gpus_are_held_while_they_are_checked),
        SCRATCH_TEST(a_running_placement_is_not_disturbed),
        SCRATCH_TEST(an_ended_placement_is_checked_where_it_is_still_free),
        SCRATCH_TEST(devices_on_unreachable_hosts_are_listed_as_unchecked),
        SCRATCH_TEST(mig_instances_are_checked_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

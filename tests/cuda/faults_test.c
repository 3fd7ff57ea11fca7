// Each fault gets its verdict from the unmodified program, which then routes around it.
#include "tests/support/checking.h"

#define DRAINS "SELECT count(*) FROM events WHERE kind LIKE 'drain%'"

struct fault {
    const char *name, *test, *result, *evidence;
};

// Three ranks on GPUs 0 to 2, of which GPU 1 has the fault: its rank alone goes to GPU 3.
static void assert_routed_around(struct scratch *scratch, struct fault fault,
                                 struct outcome outcome)
{
    assert_status(outcome, 0);
    bool failed = text_equal(fault.result, "failed");
    const char *query = text_format(
        scratch->arena,
        "SELECT '%s', (" HELD "), (%s), (SELECT group_concat(DISTINCT physical) FROM checks WHERE "
        "result IN ('failed', 'busy')), (SELECT count(*) > 0 FROM checks WHERE test = '%s' AND "
        "result = '%s'), (SELECT count(*) FROM checks WHERE test = 'memory' AND result = 'passed' "
        "AND physical != 1)",
        fault.name, DRAINS, fault.test, fault.result);
    assert_string_equal(scratch_sql(scratch, query),
                        text_format(scratch->arena, "%s|032|%d|1|1|3\n", fault.name, failed));
    assert_contains(scratch_sql(scratch, failed
                                             ? "SELECT detail FROM events WHERE kind LIKE 'drain%'"
                                             : "SELECT detail FROM checks WHERE result = 'busy'"),
                    fault.evidence);
    json_t *plan = outcome_json(scratch, outcome);
    assert_string_equal(json_text_at(plan, "assignments.1.check"), "passed");
}

static struct process start_with(struct scratch *scratch, const char *fault)
{
    present_afresh(scratch, fault, text_format(scratch->arena, FOUR "gpu 1 %s\n", fault));
    return DPENGINE_START(scratch, "plan", "job.yaml", "-o", "json");
}

static void only_the_rank_on_a_bad_gpu_moves(void **state)
{
    static const struct fault faults[] = {
        {"flipped-bit", "memory", "failed", "1 wrong 16-byte word in memory; byte 0x1238 has"},
        {"stuck-address", "memory", "failed", "2,048 wrong 16-byte words"},
        {"wrong-product", "arithmetic", "failed", "float32 unit of multiprocessor 4"},
        {"never-runs", "memory", "failed", "a kernel did not run: 0 of 4 blocks"},
        {"trap", "memory", "failed", "CUDA_ERROR_LAUNCH_FAILED"},
        {"crash", "worker", "failed", "while testing memory, the worker died of signal 6"},
        {"lost-under-load", "health", "failed", "GPU is lost"},
        {"ecc", "ecc", "failed", "1 uncorrected ECC error during the check"},
        {"old-ecc", "ecc", "failed", "since the GPU's last reset"},
        {"remap-failed", "row-remapping", "failed", "could not be replaced"},
        {"bad-upload", "copy-from-host", "failed", "in a copy from the host"},
        {"bad-download", "copy-to-host", "failed", "in a copy to the host"},
        {"bad-peer-copy", "nvlink-copy", "failed", "in a copy from GPU 1 to GPU 2"},
        {"link-drops", "nvlinks", "failed", "1 of 18 NVLinks went down"},
        {"wrong-tensor", "arithmetic", "failed", "tensor core unit of multiprocessor 2"},
        {"watchdog", "worker", "failed", "CUDA_ERROR_LAUNCH_TIMEOUT), and again when tested alone"},
        {"bad-nvlink", "nvlink-copy", "failed", "in a copy from GPU 1 to GPU 2"},
        {"remap-pending", "row-remapping", "failed", "replaced when the GPU is reset"},
        {"repair-pending", "repairs", "failed", "replaced when the GPU is reset"},
        {"sram-worn", "sram", "failed", "should be replaced"},
        {"recovery-action 1", "recovery-action", "failed", "asks for a reset of the GPU"},
        {"recovery-action 4", "recovery-action", "failed", "once its work has ended"},
        {"fabric-status 23", "fabric", "failed", "could not join the NVLink fabric"},
        {"fabric-health 16", "fabric", "failed", "an unhealthy route"},
        {"xid 119", "xid", "failed", "Xid 119 (its system processor did not answer) during"},
        {"pcie-replays 200", "pcie-errors", "failed", "200 PCIe packets"},
        {"pcie-fatal", "pcie-errors", "failed", "a fatal PCIe error"},
        {"nvlink-recoveries 2", "nvlink-errors", "failed", "an NVLink broke down 2 times"},
        {"start-error 999", "start", "failed", "CUDA does not start: unknown error"},
        {"open-error 999", "start", "failed", "opening the GPU: unknown error"},
        {"open-error 46", "start", "failed", "CUDA_ERROR_DEVICE_UNAVAILABLE"},
        {"start-error 100", "start", "busy", "CUDA does not start"},
        {"out-of-memory", "allocation", "busy", "out of memory"},
        {"prohibited", "start", "busy", "opening the GPU: unknown error"},
        {"open-error 802", "start", "busy", "the NVLink fabric manager is not running"},
        {"exclusive", "start", "busy", "CUDA_ERROR_DEVICE_UNAVAILABLE"},
    };
    write_job(*state, "tasks: 3");
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        assert_routed_around(*state, faults[i],
                             program_wait(*state, start_with(*state, faults[i].name)));
}

static void what_the_system_refuses_drains_nothing(void **state)
{
    standin_present(*state, FOUR "gpu 0 no-pinning\ngpu 1 no-peer-copy\n");
    struct outcome outcome = DPENGINE(*state, "check");
    assert_status(outcome, 0);
    assert_contains(outcome.out, ":0 unchecked (copy-from-host): pinning host memory");
    assert_contains(outcome.out, ":1 unchecked (nvlink-copy): copying: CUDA error 801");
    assert_contains(standin_calls(*state), "copy 3 0\n");

    standin_present(*state, "gpus 2 64 switch H100\ngpu 0 open-error 802\ngpu 1 open-error 802\n");
    assert_status(DPENGINE(*state, "check"), 1);
    assert_string_equal(scratch_sql(*state, DRAINS), "0\n");
}

static void with_no_replacement_nothing_is_held(void **state)
{
    write_job(*state, "tasks: 4");
    standin_present(*state, FOUR "gpu 2 flipped-bit\n");
    struct outcome outcome = DPENGINE(*state, "plan", "job.yaml");
    assert_status(outcome, 4);
    assert_contains(outcome.err, "1 bit wrong");
    assert_string_equal(scratch_sql(*state, "SELECT count(*) FROM placements; " DRAINS), "0\n1\n");

    // The drain lasts, so the next plan does not even try that GPU.
    write_job(*state, "tasks: 3");
    standin_present(*state, FOUR "gpu 2 flipped-bit\n");
    assert_status(DPENGINE(*state, "plan", "job.yaml"), 0);
    assert_null(strstr(standin_calls(*state), "open 2"));
}

static void a_replacement_is_checked_with_its_new_neighbours(void **state)
{
    write_job(*state, "tasks: 2");
    standin_present(*state, FOUR "gpu 1 trap\ngpu 2 ecc\n");
    assert_status(DPENGINE(*state, "plan", "job.yaml"), 0);
    assert_string_equal(scratch_sql(*state, HELD "; " DRAINS), "03\n2\n");
    assert_contains(standin_calls(*state), "copy 0 3\n");
    assert_contains(standin_calls(*state), "copy 3 0\n");
}

// GPU 2 is gone from the ring, so at first only one copy speaks against GPU 1.
static void a_third_gpu_clears_the_sound_end_of_a_bad_copy(void **state)
{
    standin_present(*state, FOUR "gpu 1 bad-peer-copy\ngpu 2 trap\n");
    assert_status(DPENGINE(*state, "check"), 4);
    assert_string_equal(
        scratch_sql(*state,
                    "SELECT DISTINCT physical FROM checks WHERE result = 'failed' ORDER BY 1"),
        "1\n2\n");
}

static void a_gpu_cut_off_from_the_switches_fails(void **state)
{
    standin_present(*state, FOUR "gpu 2 links-down 18\n");
    write_job(*state, "device: 'gpu:2'");
    struct outcome outcome = DPENGINE(*state, "plan", "job.yaml");
    assert_status(outcome, 4);
    assert_contains(outcome.err, "it has no live NVLink");
    assert_string_equal(sql_value(*state, DRAINED), "2");
}

static void a_gpu_without_code_is_unchecked(void **state)
{
    write_job(*state, "tasks: 2");
    standin_present(*state, FOUR "gpu 1 no-code\n");
    json_t *plan = DPENGINE_JSON(*state, "plan", "job.yaml", "-o", "json");
    assert_string_equal(json_text_at(plan, "assignments.0.check"), "passed");
    assert_string_equal(json_text_at(plan, "assignments.1.check"), "unchecked");
    assert_string_equal(scratch_sql(*state, HELD "; " DRAINS), "01\n0\n");
    assert_contains(DPENGINE(*state, "show", "j").out, "cannot load the kernels");
}

static void errors_that_were_put_right_are_at_most_a_warning(void **state)
{
    standin_present(*state, FOUR "gpu 0 pcie-replays 3\ngpu 0 xid 31\ngpu 1 pcie-replays 20\n"
                                 "gpu 2 nvlink-replays 5\ngpu 3 recovery-action 5\n");
    struct outcome outcome = DPENGINE(*state, "check");
    assert_status(outcome, 0);
    assert_null(strstr(outcome.out, ":0 warning"));
    assert_contains(outcome.out, ":1 warning (pcie-errors): 20 PCIe packets had to be sent again");
    assert_contains(outcome.out, ":2 warning (nvlink-errors): 5 bad NVLink packets");
    assert_contains(outcome.out, ":3 warning (recovery-action)");
}

static void each_generation_has_its_own_counters_read(void **state)
{
    standin_present(*state, "driver 470\ngpus 4 64 switch V100\ngpu all sm 70\n"
                            "gpu 0 retirement-pending\ngpu 1 nvlink-recoveries\n");
    struct outcome outcome = DPENGINE(*state, "check");
    assert_contains(outcome.out, ":0 failed (page-retirement): a bad page of memory");
    assert_contains(outcome.out, ":1 failed (nvlink-errors)");
    // What cannot be read is not said to have passed.
    assert_string_equal(sql_value(*state, "SELECT count(*) FROM checks WHERE test IN ('sram', "
                                          "'fabric', 'recovery-action', 'row-remapping')"),
                        "0");
    present_afresh(*state, "blackwell", FOUR "gpu all sm 100\ngpu 1 nvlink-recoveries\n");
    assert_contains(DPENGINE(*state, "check").out, ":1 failed (nvlink-errors)");
}

static void a_file_that_describes_other_gpus_holds_and_drains_nothing(void **state)
{
    static const struct {
        const char *gpus, *problem;
    } cases[] = {
        {"count: 1, model: A100", "its model is NVIDIA H100 80GB HBM3, not A100"},
        {"count: 1, memory: 80MiB", "it has 64MiB of memory, not 80MiB"},
        {"count: 1, uuids: [GPU-ffaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaa00]", "none of the host's GPUs"},
        {"count: 1, model: 2080ti", "its model is NVIDIA H100 80GB HBM3, not 2080ti"},
        {"count: 1, model: NVIDIA-H100-SXM5, memory: 68MiB", NULL},
    };
    struct scratch *scratch = *state;
    write_job(scratch, "device: gpu");
    standin_present(scratch, FOUR);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_write(scratch, "cluster.yaml",
                      text_format(scratch->arena, "hosts: [{names: localhost, gpus: {%s}}]\n",
                                  cases[i].gpus));
        struct outcome outcome = DPENGINE(scratch, "plan", "job.yaml", "--cluster", "cluster.yaml");
        assert_status(outcome, cases[i].problem ? 4 : 0);
        assert_contains(outcome.err, cases[i].problem ? cases[i].problem : "");
    }
    assert_string_equal(scratch_sql(scratch, "SELECT count(*) FROM placements; " DRAINS), "1\n0\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_the_rank_on_a_bad_gpu_moves),
        SCRATCH_TEST(what_the_system_refuses_drains_nothing),
        SCRATCH_TEST(with_no_replacement_nothing_is_held),
        SCRATCH_TEST(a_replacement_is_checked_with_its_new_neighbours),
        SCRATCH_TEST(a_third_gpu_clears_the_sound_end_of_a_bad_copy),
        SCRATCH_TEST(a_gpu_cut_off_from_the_switches_fails),
        SCRATCH_TEST(a_gpu_without_code_is_unchecked),
        SCRATCH_TEST(errors_that_were_put_right_are_at_most_a_warning),
        SCRATCH_TEST(each_generation_has_its_own_counters_read),
        SCRATCH_TEST(a_file_that_describes_other_gpus_holds_and_drains_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

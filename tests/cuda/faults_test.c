// Each fault gets its verdict from the unmodified program, which then routes around it.
#include "tests/support/standin.h"

#define FOUR "gpus 4 64 switch NVIDIA H100 80GB HBM3\n"
#define HELD                                                                           \
    "SELECT group_concat(physical, '') FROM (SELECT physical FROM assignments a JOIN " \
    "placements p ON p.id = a.placement_id WHERE ended_at IS NULL ORDER BY rank)"
#define DRAINS "SELECT count(*) FROM events WHERE kind LIKE 'drain%'"

static void write_job(struct scratch *scratch, const char *keys)
{
    scratch_write(scratch, "job.yaml",
                  text_format(scratch->arena, "name: j\njobs: [{name: w, %s}]\n", keys));
}

static void present_afresh(struct scratch *scratch, const char *name, const char *machine)
{
    standin_present(scratch, machine);
    // Programs that run side by side each need their own description.
    scratch_setenv(scratch, "STANDIN_MACHINE", scratch_write(scratch, name, machine));
    scratch->store = scratch_path(scratch, text_format(scratch->arena, "%s.db", name));
    scratch_setenv(scratch, "DPENGINE_DB", scratch->store);
}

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
        {"out-of-memory", "allocation", "busy", "out of memory"},
        {"no-start", "start", "busy", "CUDA does not start: unknown error"},
        {"prohibited", "start", "busy", "opening the GPU: unknown error"},
        {"no-fabric", "start", "busy", "opening the GPU: CUDA error 802"},
        {"exclusive", "start", "busy", "CUDA_ERROR_DEVICE_UNAVAILABLE"},
    };
    write_job(*state, "tasks: 3");
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        assert_routed_around(*state, faults[i],
                             program_wait(*state, start_with(*state, faults[i].name)));
}

// They wait out their deadlines side by side.
static void nothing_hangs_for_ever(void **state)
{
    struct scratch *scratch = *state;
    scratch_setenv(scratch, "DPENGINE_GPU_TIMEOUT", "3s");
    write_job(scratch, "tasks: 3");
    present_afresh(scratch, "discovery", "nvml-hangs\n");
    struct process discovery = DPENGINE_START(scratch, "plan", "job.yaml");
    present_afresh(scratch, "peers", "host 1\ngpus 2 64 switch H100\ngpu 1 peer-hang\n");
    struct process peers = DPENGINE_START(scratch, "check");
    present_afresh(scratch, "all",
                   "host 2\ngpus 2 64 none L4\ngpu 0 start-hang\ngpu 1 start-hang\n");
    struct process all = DPENGINE_START(scratch, "check");
    present_afresh(scratch, "one", "host 3\ngpus 2 64 none L4\ngpu 1 start-hang\n");
    struct process one = DPENGINE_START(scratch, "check");
    struct process kernel = start_with(scratch, "hang");

    struct fault hang = {"hang", "worker", "failed",
                         "while testing memory, the worker gave no answer in 3 s"};
    assert_routed_around(scratch, hang, program_wait(scratch, kernel));
    struct outcome outcome = program_wait(scratch, discovery);
    assert_status(outcome, 1);
    assert_contains(outcome.err, "while starting NVML, the worker gave no answer");
    outcome = program_wait(scratch, peers);
    assert_status(outcome, 4);
    assert_contains(outcome.out, ":1 failed (peer-copy): with GPU 0, while copying between GPUs");
    outcome = program_wait(scratch, all);
    assert_status(outcome, 1);
    assert_contains(outcome.err, "driver does not work: while starting CUDA, the worker gave no");
    outcome = program_wait(scratch, one);
    assert_status(outcome, 4);
    assert_contains(outcome.out, ":1 failed (start): while starting CUDA");

    scratch_setenv(scratch, "DPENGINE_GPU_TIMEOUT", "soon");
    assert_status(DPENGINE(scratch, "check"), 2);
}

static void what_the_system_refuses_drains_nothing(void **state)
{
    standin_present(*state, FOUR "gpu 0 no-pinning\ngpu 1 no-peer-copy\n");
    struct outcome outcome = DPENGINE(*state, "check");
    assert_status(outcome, 0);
    assert_contains(outcome.out, ":0 unchecked (copy-from-host): pinning host memory");
    assert_contains(outcome.out, ":1 unchecked (peer-copy): copying: CUDA error 801");
    assert_contains(standin_calls(*state), "copy 3 0\n");

    standin_present(*state, "gpus 2 64 switch H100\ngpu 0 no-fabric\ngpu 1 no-fabric\n");
    assert_status(DPENGINE(*state, "check"), 1);
    assert_string_equal(scratch_sql(*state, DRAINS), "0\n");
}

static void narrow_nvlinks_are_judged_by_their_own_peak(void **state)
{
    standin_present(*state, "gpus 2 64 pairs A40\ngpu 0 narrow-nvlink\ngpu 1 narrow-nvlink\n");
    assert_contains(DPENGINE(*state, "check").out, "\n2 passed.");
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

static void a_gpu_without_code_is_unchecked(void **state)
{
    write_job(*state, "tasks: 2");
    standin_present(*state, FOUR "gpu 1 no-code\n");
    json_t *plan = DPENGINE_JSON(*state, "plan", "job.yaml", "-o", "json");
    assert_string_equal(json_text_at(plan, "assignments.0.check"), "passed");
    assert_string_equal(json_text_at(plan, "assignments.1.check"), "unchecked");
    assert_string_equal(scratch_sql(*state, HELD "; " DRAINS), "01\n0\n");
    assert_contains(DPENGINE(*state, "show", "j").out, "this dpengine");
}

static void slow_gpus_are_reported_and_kept(void **state)
{
    standin_present(*state, "gpus 7 64 switch H100\ngpu 0 very-slow\ngpu 1 slow\ngpu 2 hot\n"
                            "gpu 3 narrow-pcie\ngpu 4 link-down\ngpu 5 idle-multiprocessor\n");
    struct outcome outcome = DPENGINE(*state, "check");
    assert_status(outcome, 0);
    assert_contains(outcome.out, ":0 slow (memory-bandwidth): 27% of its peak of 3352 GB/s");
    assert_contains(outcome.out, ":0 slow (copy-to-host): 30% of its siblings' 50 GB/s");
    assert_contains(outcome.out, ":0 slow (nvlink-copy): to GPU 1: 19% of its peak of 450 GB/s");
    assert_contains(outcome.out, ":1 slow (memory-bandwidth): 75% of its siblings' 3000 GB/s");
    assert_contains(outcome.out, ":2 slow (throttling): its clocks are held down by heat");
    assert_contains(outcome.out, ":3 slow (pcie-width): PCIe x4 under load, of x16");
    assert_contains(outcome.out, ":4 slow (nvlinks): 1 of its 18 NVLinks are down");
    assert_contains(outcome.out, ":5 unchecked (arithmetic): 1 of 3 could not be reached");
    assert_contains(outcome.out, "5 passed but slow, 2 passed.");
    assert_string_equal(scratch_sql(*state, DRAINS), "0\n");
}

static void a_gpu_cut_off_from_the_switches_is_slow_but_one_without_a_bridge_is_not(void **state)
{
    standin_present(*state, FOUR "gpu 2 links-down\n");
    assert_contains(DPENGINE(*state, "check").out,
                    ":2 slow (nvlinks): 0% of its siblings' 18 links");
    standin_present(*state, "host 1\n" STANDIN_BRIDGED "gpu 2 links-down\ngpu 3 links-down\n");
    assert_contains(DPENGINE(*state, "check").out, "\n4 passed.");
}

static void a_gpu_is_judged_by_its_own_past(void **state)
{
    write_job(*state, "tasks: 1");
    standin_present(*state, "gpus 1 64 none H100\ngpu 0 slow\n");
    assert_null(strstr(DPENGINE(*state, "plan", "job.yaml").out, "slow"));
    standin_present(*state, "gpus 1 64 none H100\n");
    assert_null(strstr(DPENGINE(*state, "plan", "job.yaml").out, "slow"));
    standin_present(*state, "gpus 1 64 none H100\ngpu 0 slow\n");
    assert_contains(DPENGINE(*state, "check", "j").out, "75% of its own usual 3000 GB/s");
}

static void a_file_that_claims_other_gpus_holds_and_drains_nothing(void **state)
{
    static const struct {
        const char *gpus, *problem;
    } cases[] = {
        {"count: 1, model: A100", "its model is NVIDIA H100 80GB HBM3, not A100"},
        {"count: 1, memory: 80MiB", "it has 64MiB of memory, not 80MiB"},
        {"count: 1, uuids: [GPU-ffaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaa00]", "none of the host's GPUs"},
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
        SCRATCH_TEST(nothing_hangs_for_ever),
        SCRATCH_TEST(what_the_system_refuses_drains_nothing),
        SCRATCH_TEST(narrow_nvlinks_are_judged_by_their_own_peak),
        SCRATCH_TEST(with_no_replacement_nothing_is_held),
        SCRATCH_TEST(a_replacement_is_checked_with_its_new_neighbours),
        SCRATCH_TEST(a_third_gpu_clears_the_sound_end_of_a_bad_copy),
        SCRATCH_TEST(a_gpu_without_code_is_unchecked),
        SCRATCH_TEST(slow_gpus_are_reported_and_kept),
        SCRATCH_TEST(a_gpu_cut_off_from_the_switches_is_slow_but_one_without_a_bridge_is_not),
        SCRATCH_TEST(a_gpu_is_judged_by_its_own_past),
        SCRATCH_TEST(a_file_that_claims_other_gpus_holds_and_drains_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

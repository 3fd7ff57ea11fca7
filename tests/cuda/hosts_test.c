// What is wrong with a host is one finding, and drains none of its GPUs.
#include "tests/support/checking.h"

#define OF_HOST "SELECT group_concat(test || ' ' || result) FROM checks WHERE physical IS NULL"
#define NOT_PASSED "SELECT count(*) FROM checks WHERE result != 'passed'"

static void an_iommu_is_blamed_and_the_job_runs(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, FOUR_ON_PCIE "iommu drops\n");
    struct outcome outcome = DPENGINE(scratch, "run", "--gpus", "4", "--", "echo", "ran");
    assert_status(outcome, 0);
    assert_string_equal(outcome.out, "ran\n");
    assert_contains(outcome.err, "4 devices passed");
    assert_contains(outcome.err, "NCCL_P2P_DISABLE=1");
    assert_contains(standin_calls(scratch), "copy 3 0 staged\n");
    assert_string_equal(sql_value(scratch, DRAINED), "");
    assert_string_equal(sql_value(scratch, OF_HOST), "peer-access warning");
    assert_string_equal(sql_value(scratch, NOT_PASSED), "1");
    assert_contains(DPENGINE(scratch, "show", "run").out, "IOMMU");

    standin_present(scratch, STANDIN_BRIDGED "iommu drops\n");
    assert_contains(DPENGINE(scratch, "check").out, "NCCL needs NCCL_P2P_LEVEL=NVL");
    assert_null(strstr(standin_calls(scratch), "copy 2 3 staged"));
}

static void peer_access_that_nccl_will_not_use_is_not_tried(void **state)
{
    standin_present(*state, FOUR_ON_PCIE "iommu hangs\n");
    write_job(*state, "tasks: 2, env: {NCCL_P2P_LEVEL: NVL}");
    assert_status(DPENGINE(*state, "plan", "job.yaml"), 0);
    scratch_setenv(*state, "NCCL_P2P_DISABLE", "1");
    assert_string_equal(DPENGINE(*state, "run", "--gpus", "2", "--", "true").err, "");
    assert_string_equal(sql_value(*state, "SELECT count(*) FROM checks WHERE test = 'peer-copy'"),
                        "4");
    assert_string_equal(sql_value(*state, NOT_PASSED), "0");
}

static void a_copy_that_is_wrong_either_way_is_no_iommu(void **state)
{
    standin_present(*state, FOUR_ON_PCIE "gpu 1 bad-peer-copy\n");
    assert_status(DPENGINE(*state, "check"), 4);
    assert_string_equal(sql_value(*state, DRAINED), "1");
    assert_string_equal(sql_value(*state, OF_HOST), "");
}

static void a_gpu_between_two_bad_ones_is_spared(void **state)
{
    standin_present(*state, STANDIN_NVSWITCH "gpu 1 bad-nvlink\ngpu 3 bad-nvlink\n");
    assert_status(DPENGINE(*state, "check"), 4);
    assert_string_equal(sql_value(*state, DRAINED), "13");
}

static void a_bad_copy_with_no_third_gpu_drains_neither_end(void **state)
{
    write_job(*state, "tasks: 2");
    standin_present(*state, FOUR "gpu 1 bad-nvlink\n");
    assert_contains(DPENGINE(*state, "plan", "job.yaml").out, "copies fail for 1 pair of GPUs");
    assert_string_equal(sql_value(*state, HELD), "23");
    assert_string_equal(sql_value(*state, DRAINED), "");
    assert_string_equal(sql_value(*state, OF_HOST), "nvlink-copy failed");
}

static void a_cause_that_all_gpus_share_is_one_finding(void **state)
{
    static const char *const causes[][2] = {
        {"wrong-tensor", "arithmetic failed"},  {"bad-download", "copy-to-host failed"},
        {"recovery-action 2", "reboot failed"}, {"fabric-status 23", "fabric failed"},
        {"open-error 999", "start failed"},     {"bad-nvlink", "nvlink-copy failed"},
    };
    struct scratch *scratch = *state;
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        present_afresh(scratch, causes[i][0],
                       text_format(scratch->arena, FOUR "gpu all %s\n", causes[i][0]));
        struct outcome outcome = DPENGINE(scratch, "check");
        assert_status(outcome, 4);
        assert_contains(outcome.out, "4 failed. No GPU is drained");
        assert_string_equal(sql_value(scratch, DRAINED), "");
        assert_string_equal(sql_value(scratch, OF_HOST), causes[i][1]);
        assert_string_equal(
            sql_value(scratch,
                      "SELECT count(*) FROM checks WHERE result = 'failed' AND test != 'device'"),
            "1");
    }
}

static void a_small_job_does_not_drain_a_host_one_gpu_at_a_time(void **state)
{
    write_job(*state, "tasks: 1");
    standin_present(*state, FOUR "gpu all wrong-product\n");
    struct outcome outcome = DPENGINE(*state, "plan", "job.yaml");
    assert_status(outcome, 4);
    assert_contains(outcome.err, "failed its check: 4 GPUs fail alike and none passes");
    assert_string_equal(sql_value(*state, DRAINED), "");

    standin_present(*state, FOUR "gpu 0 wrong-product\ngpu 1 wrong-product\ngpu 2 wrong-product\n");
    assert_status(DPENGINE(*state, "plan", "job.yaml"), 0);
    assert_string_equal(sql_value(*state, DRAINED), "012");
}

static void errors_inside_the_cards_are_never_the_hosts(void **state)
{
    standin_present(*state, FOUR "gpu all remap-pending\n");
    assert_status(DPENGINE(*state, "check"), 4);
    assert_string_equal(sql_value(*state, DRAINED), "0123");
}

static void a_job_leaves_a_bad_host_for_another(void **state)
{
    static const char *const troubles[][2] = {{"gpu all bad-nvlink", "nvlink-copy failed"},
                                              {"gpu all flipped-bit", "memory failed"},
                                              {"cuda-error 802", "driver busy"}};
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml",
                  "name: j\ncluster: {hosts: [{names: 'a,b', gpus: {count: 4}}]}\njobs: [{name: w, "
                  "tasks: 4}]\n");
    scratch_write(scratch, "a.env", "export STANDIN_MACHINE=$PWD/a.machine\n");
    for (size_t i = 0; i < COUNT_OF(troubles); i++) {
        present_afresh(scratch, troubles[i][0], FOUR);
        scratch_write(scratch, "a.machine",
                      text_format(scratch->arena, "host 1\n" FOUR "%s\n", troubles[i][0]));
        assert_status(DPENGINE(scratch, "run", "job.yaml", "--", "true"), 0);
        assert_string_equal(sql_value(scratch, "SELECT DISTINCT host FROM assignments"), "b");
        assert_string_equal(sql_value(scratch, DRAINED), "");
        assert_string_equal(sql_value(scratch, OF_HOST), troubles[i][1]);
    }
}

static void a_hosts_findings_do_not_hide_its_cpus(void **state)
{
    standin_present(*state, FOUR_ON_PCIE "iommu drops\n");
    scratch_write(*state, "job.yaml",
                  "name: j\njobs: [{name: ps, device: cpu}, {name: w, tasks: 2}]\n");
    struct outcome planned = DPENGINE(*state, "plan", "job.yaml", "-o", "json");
    assert_string_equal(json_text_at(outcome_json(*state, planned), "assignments.0.check"),
                        "passed");
    assert_contains(planned.out, "\"result\": \"host\"");
    assert_string_equal(DPENGINE(*state, "show", "j", "-o", "json").out, planned.out);
}

static void error_802_points_to_the_fabric_manager(void **state)
{
    standin_present(*state, FOUR "cuda-error 802\n");
    struct outcome outcome = DPENGINE(*state, "check");
    assert_status(outcome, 1);
    assert_contains(outcome.err, "systemctl status nvidia-fabricmanager");
    assert_null(strstr(outcome.err, "reboot"));
}

static void switches_with_no_link_to_any_gpu_fail_the_host(void **state)
{
    standin_present(*state, FOUR "gpu all links-down 18\n");
    assert_status(DPENGINE(*state, "check"), 0);
    scratch_write(*state, "sys/bus/pci/devices/0000:05:00.0/vendor", "0x10de\n");
    scratch_write(*state, "sys/bus/pci/devices/0000:05:00.0/class", "0x068000\n");
    assert_status(DPENGINE(*state, "check"), 4);
    assert_string_equal(sql_value(*state, OF_HOST), "nvlinks failed");
    assert_string_equal(sql_value(*state, DRAINED), "");
    scratch_write(*state, "proc/driver/nvidia/params", "EnableMSI: 1\nNvLinkDisable: 1\n");
    assert_status(DPENGINE(*state, "check"), 0);
}

static void jobs_that_each_see_one_gpu_drain_none_for_the_hosts_sake(void **state)
{
    standin_present(*state, FOUR "gpu 0 recovery-action 2\ngpu 1 fabric-status 23\n");
    for (int gpu = 0; gpu < 2; gpu++) {
        scratch_setenv(*state, "CUDA_VISIBLE_DEVICES", standin_uuid(*state, gpu));
        assert_status(DPENGINE(*state, "run", "--gpus", "1", "--", "true"), 125);
    }
    assert_string_equal(sql_value(*state, OF_HOST), "reboot failed,fabric failed");
    assert_string_equal(sql_value(*state, DRAINED), "");
}

static void only_a_gpu_that_ran_the_test_clears_the_host(void **state)
{
    standin_present(*state, STANDIN_NVSWITCH "gpu all nvlink-recoveries\n");
    scratch_write(*state, "job.yaml",
                  "name: j\njobs: [{name: a, tasks: 2}, {name: b, device: gpu}]\n");
    assert_status(DPENGINE(*state, "plan", "job.yaml"), 4);
    assert_string_equal(sql_value(*state, DRAINED), "");
}

static void the_instances_of_one_gpu_do_not_make_a_host(void **state)
{
    standin_present(
        *state,
        "gpus 1 64 none H100\nmig 0 16 1g.10gb\nmig 0 16 1g.10gb\ngpu 0 recovery-action 1\n");
    assert_status(DPENGINE(*state, "check"), 4);
    assert_string_equal(sql_value(*state, DRAINED), "12");
}

static void a_good_copy_in_an_earlier_round_still_clears_a_gpu(void **state)
{
    write_job(*state, "tasks: 3");
    standin_present(*state, "gpus 5 64 switch H100\ngpu 2 flipped-bit\ngpu 3 bad-nvlink\n");
    assert_status(DPENGINE(*state, "plan", "job.yaml"), 0);
    assert_string_equal(sql_value(*state, HELD), "014");
    assert_string_equal(sql_value(*state, DRAINED), "23");
}

static void a_failure_is_drained_even_if_planning_then_breaks_down(void **state)
{
    write_job(*state, "tasks: 1");
    standin_present(*state, FOUR "gpu 0 recovery-action 1\ncuda-error 802\n");
    assert_status(DPENGINE(*state, "plan", "job.yaml"), 1);
    assert_string_equal(sql_value(*state, DRAINED), "0");
}

static void a_run_does_not_wait_for_a_host_that_has_failed(void **state)
{
    standin_present(*state, FOUR "gpu all wrong-product\n");
    struct outcome outcome = DPENGINE(*state, "run", "--wait", "--gpus", "1", "--", "true");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "4 GPUs fail alike");
    assert_string_equal(sql_value(*state, "SELECT count(*) FROM checks WHERE test = 'identity'"),
                        "4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_iommu_is_blamed_and_the_job_runs),
        SCRATCH_TEST(peer_access_that_nccl_will_not_use_is_not_tried),
        SCRATCH_TEST(a_copy_that_is_wrong_either_way_is_no_iommu),
        SCRATCH_TEST(a_gpu_between_two_bad_ones_is_spared),
        SCRATCH_TEST(a_bad_copy_with_no_third_gpu_drains_neither_end),
        SCRATCH_TEST(a_cause_that_all_gpus_share_is_one_finding),
        SCRATCH_TEST(a_small_job_does_not_drain_a_host_one_gpu_at_a_time),
        SCRATCH_TEST(errors_inside_the_cards_are_never_the_hosts),
        SCRATCH_TEST(a_job_leaves_a_bad_host_for_another),
        SCRATCH_TEST(a_hosts_findings_do_not_hide_its_cpus),
        SCRATCH_TEST(error_802_points_to_the_fabric_manager),
        SCRATCH_TEST(switches_with_no_link_to_any_gpu_fail_the_host),
        SCRATCH_TEST(jobs_that_each_see_one_gpu_drain_none_for_the_hosts_sake),
        SCRATCH_TEST(only_a_gpu_that_ran_the_test_clears_the_host),
        SCRATCH_TEST(the_instances_of_one_gpu_do_not_make_a_host),
        SCRATCH_TEST(a_good_copy_in_an_earlier_round_still_clears_a_gpu),
        SCRATCH_TEST(a_failure_is_drained_even_if_planning_then_breaks_down),
        SCRATCH_TEST(a_run_does_not_wait_for_a_host_that_has_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

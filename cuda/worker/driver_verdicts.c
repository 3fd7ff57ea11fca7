#include "cuda/worker/driver_verdicts.h"

#include <inttypes.h>

// Each reader is given a finding that has passed. It returns NVML's code, and 0 if it has read.
struct verdict_query {
    const struct nvml *nvml;
    nvml_device gpu;
    struct arena *arena;
    bool after_tests;
    struct finding finding;
};

static void fail_if(struct verdict_query *query, bool holds, const char *evidence)
{
    if (holds) {
        query->finding.result = "failed";
        query->finding.detail = evidence;
    }
}

static unsigned read_ecc(struct verdict_query *query)
{
    unsigned long long errors = 0;
    unsigned code =
        NVML(query->nvml, ecc_errors, query->gpu, NVML_UNCORRECTED, NVML_SINCE_RESET, &errors);
    query->finding.value = (double)errors;
    query->finding.unit = "errors";
    fail_if(query, errors > 0,
            text_format(query->arena, "%llu uncorrected ECC error%s %s", errors,
                        text_plural(errors),
                        query->after_tests ? "during the check" : "since the GPU's last reset"));
    return code;
}

static unsigned read_row_remapping(struct verdict_query *query)
{
    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    unsigned code =
        NVML(query->nvml, remapped_rows, query->gpu, &corrected, &uncorrected, &pending, &failed);
    query->finding.value = corrected + uncorrected;
    query->finding.unit = "rows";
    fail_if(query, pending, "a bad row of memory waits to be replaced when the GPU is reset");
    fail_if(query, failed, "a bad row of memory could not be replaced");
    return code;
}

static unsigned read_page_retirement(struct verdict_query *query)
{
    unsigned pending = 0, code = NVML(query->nvml, retirement_is_pending, query->gpu, &pending);
    fail_if(query, pending, "a bad page of memory waits to be retired when the GPU is reset");
    return code;
}

static unsigned read_sram(struct verdict_query *query)
{
    nvml_sram sram = {.version = NVML_SRAM_VERSION};
    unsigned code = NVML(query->nvml, sram, query->gpu, &sram);
    fail_if(query, sram.bThresholdExceeded,
            "its SRAM has had more errors than NVIDIA allows, so the GPU should be replaced");
    return code;
}

static unsigned read_repairs(struct verdict_query *query)
{
    nvml_repairs repairs = {.version = NVML_REPAIRS_VERSION};
    unsigned code = NVML(query->nvml, repairs, query->gpu, &repairs);
    fail_if(query, repairs.bChannelRepairPending || repairs.bTpcRepairPending,
            "a bad memory channel or processor cluster waits to be replaced when the GPU is reset");
    return code;
}

static unsigned read_recovery_action(struct verdict_query *query)
{
    // Releases after 580 add these. The first concerns only memory that hosts share.
    enum { RECOVER_IMEX_DOMAIN = 5, RESET_BUS, REBOOT_SYSTEM };
    static const char *const actions[] = {
        [NVML_RESET] = "a reset of the GPU",
        [NVML_REBOOT] = "a reboot of the host",
        [NVML_STOP_PEER_COPIES] = "an end to all traffic with other GPUs",
        [NVML_DRAIN_AND_RESET] = "a reset of the GPU once its work has ended",
        [RESET_BUS] = "a reset of the GPU's PCIe bus",
        [REBOOT_SYSTEM] = "a reboot of the system",
    };
    uint64_t action = 0;
    if (!nvml_read_field(query->nvml, query->gpu, NVML_FIELD_RECOVERY_ACTION, 0, &action))
        return NVML_NOT_SUPPORTED;
    if (action == NVML_REBOOT || action == REBOOT_SYSTEM)
        query->finding.test = TEST_REBOOT;
    if (action < COUNT_OF(actions) && actions[action]) {
        fail_if(query, true, text_format(query->arena, "the driver asks for %s", actions[action]));
    } else if (action) {
        query->finding.result = "warning";
        query->finding.detail = text_format(
            query->arena, "the driver asks for recovery action %" PRIu64 "; see `nvidia-smi -q`",
            action);
    }
    return 0;
}

static bool fabric_flag(const nvml_fabric *fabric, unsigned at)
{
    return (fabric->healthMask >> at & NVML_FABRIC_FLAG_MASK) == NVML_FABRIC_FLAG_IS_SET;
}

// A GPU that has yet to join its fabric is left to CUDA, which then gives error 802.
static unsigned read_fabric(struct verdict_query *query)
{
    nvml_fabric fabric = {.version = NVML_FABRIC_VERSION};
    unsigned code = NVML(query->nvml, fabric, query->gpu, &fabric);
    if (code != 0 || fabric.state != NVML_FABRIC_READY || fabric.status == NVML_NOT_SUPPORTED)
        return code ? code : NVML_NOT_SUPPORTED;
    if (fabric_flag(&fabric, NVML_FABRIC_NARROW_AT)) {
        query->finding.result = "slow";
        query->finding.detail = "the NVLink fabric reports degraded bandwidth";
    }
    fail_if(query, fabric_flag(&fabric, NVML_FABRIC_BAD_ROUTE_AT),
            "the NVLink fabric reports an unhealthy route");
    fail_if(query, fabric.status != 0,
            text_format(query->arena, "it could not join the NVLink fabric: %s",
                        query->nvml->error_text(fabric.status)));
    return 0;
}

bool driver_has_lost(const struct device_tester *tester, unsigned code)
{
    if (code != NVML_LOST && code != NVML_NEEDS_RESET)
        return false;
    send_finding(
        (struct finding){"health", "failed",
                         .detail = text_format(tester->arena, "the driver cannot reach it: %s",
                                               tester->nvml.error_text(code))});
    return true;
}

bool driver_verdicts_are_good(const struct device_tester *tester, bool after_tests)
{
    static const struct {
        const char *test;
        unsigned (*read)(struct verdict_query *query);
    } readers[] = {
        {TEST_ECC, read_ecc},
        {TEST_ROW_REMAPPING, read_row_remapping},
        {TEST_PAGE_RETIREMENT, read_page_retirement},
        {TEST_SRAM, read_sram},
        {TEST_REPAIRS, read_repairs},
        {"recovery-action", read_recovery_action},
        {TEST_FABRIC, read_fabric},
    };
    bool good = true;
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        struct verdict_query query = {&tester->nvml, tester->handle, tester->arena, after_tests,
                                      .finding = {.test = readers[i].test, .result = "passed"}};
        unsigned code = readers[i].read(&query);
        if (driver_has_lost(tester, code))
            return false;
        bool failed = code == 0 && text_equal(query.finding.result, "failed");
        if (failed || (code == 0 && after_tests))
            send_finding(query.finding);
        good &= !failed;
    }
    return good;
}

// What NVML says of a GPU before, during and after its tests. What it does not report gives no
// finding.
#include <inttypes.h>

#include "cuda/message.h"
#include "cuda/worker/driver_verdicts.h"
#include "cuda/xid.h"

// A sound link replays a few packets a minute. NVIDIA's own diagnostic fails a GPU above 80.
enum { USUAL_PCIE_REPLAYS = 8, MOST_PCIE_REPLAYS = 80, MOST_EVENTS = 256 };

// A T4 at its usual clock runs at 37% of its highest, and a GPU that is stuck at idle at 20% or
// less.
#define LEAST_OF_BEST_CLOCK 0.3

struct nvlink_counts {
    uint32_t up, down;
    bool switched;
};

static struct nvlink_counts count_nvlinks(const struct device_tester *tester)
{
    struct nvlink_counts links = {0};
    for (unsigned link = 0; link < MAX_NVLINKS; link++) {
        enum nvlink_state state = nvlink_state(&tester->nvml, tester->handle, link);
        unsigned type = NVML_TO_UNKNOWN;
        links.up += state == NVLINK_LIVE;
        links.down += state == NVLINK_DOWN;
        if (state == NVLINK_LIVE && !links.switched)
            links.switched = NVML(&tester->nvml, link_end_type, tester->handle, link, &type) == 0 &&
                             type == NVML_TO_SWITCH;
    }
    return links;
}

static struct pcie_errors count_pcie_errors(const struct device_tester *tester)
{
    struct pcie_errors errors = {0};
    errors.known =
        nvml_read_field(&tester->nvml, tester->handle, NVML_FIELD_PCIE_REPLAYS, 0, &errors.replays);
    nvml_read_field(&tester->nvml, tester->handle, NVML_FIELD_PCIE_FATAL_ERRORS, 0, &errors.fatal);
    return errors;
}

bool health_before(struct device_tester *tester)
{
    const struct nvml *nvml = &tester->nvml;
    struct error error = {.arena = tester->arena};
    if (!nvml_start(&tester->nvml, &error))
        return send_broken_driver(error.message);
    // Asking by UUID would fail if any other GPU were lost.
    unsigned code = NVML(nvml, device, tester->target->nvml_index, &tester->handle);
    if (driver_has_lost(tester, code))
        return false;
    if (code != 0)
        return send_broken_driver(nvml->error_text(code));
    if (NVML(nvml, new_events, &tester->xids) != 0 ||
        NVML(nvml, watch, tester->handle, NVML_XID_EVENTS, tester->xids) != 0)
        tester->xids = NULL;
    tester->links_before = count_nvlinks(tester).up;
    if (tester->links_before > 0)
        tester->nvlink_errors = nvlink_count_errors(nvml, tester->handle);
    tester->pcie_errors = count_pcie_errors(tester);
    return driver_verdicts_are_good(tester, false);
}

bool health_anyone_may_open(const struct device_tester *tester)
{
    unsigned mode = 0;
    return NVML(&tester->nvml, compute_mode, tester->handle, &mode) == 0 &&
           mode == NVML_ANYONE_MAY_COMPUTE;
}

static const char *throttling_text(struct arena *arena, unsigned long long reasons)
{
    struct strings causes = {0};
    if (reasons & (NVML_SOFTWARE_THERMAL | NVML_HARDWARE_THERMAL))
        LIST_ADD(arena, &causes, "heat");
    if (reasons & NVML_POWER_BRAKE)
        LIST_ADD(arena, &causes, "the power brake");
    if (reasons & NVML_HARDWARE_SLOWDOWN && causes.count == 0)
        LIST_ADD(arena, &causes, "the hardware");
    return causes.count ? text_format(arena, "its clocks are held down by %s (reasons 0x%llx)",
                                      text_join(arena, &causes, " and "), reasons)
                        : NULL;
}

static void send_clock(const struct device_tester *tester)
{
    unsigned clock = 0, best = 0;
    if (NVML(&tester->nvml, clock, tester->handle, NVML_MULTIPROCESSOR_CLOCK, &clock) != 0 ||
        NVML(&tester->nvml, best_clock, tester->handle, NVML_MULTIPROCESSOR_CLOCK, &best) != 0 ||
        !best)
        return;
    const char *detail =
        text_format(tester->arena, "%u%% of its highest, %u MHz", 100 * clock / best, best);
    send_finding((struct finding){"clock", clock < LEAST_OF_BEST_CLOCK * best ? "slow" : "passed",
                                  clock, "MHz", detail});
}

void health_under_load(struct device_tester *tester)
{
    const struct nvml *nvml = &tester->nvml;
    send_clock(tester);
    unsigned width = 0, best = 0;
    // A GPU that is on one chip with the CPU makes no use of its link.
    if (!executor_attribute(&tester->executor, CUDA_INTEGRATED) &&
        NVML(nvml, pcie_width, tester->handle, &width) == 0 &&
        NVML(nvml, best_pcie_width, tester->handle, &best) == 0) {
        const char *detail = text_format(tester->arena, "PCIe x%u under load, of x%u", width, best);
        send_finding((struct finding){"pcie-width", width < best ? "slow" : "passed", width,
                                      "lanes", detail});
    }
    unsigned long long reasons = 0;
    if (NVML(nvml, throttling, tester->handle, &reasons) == 0) {
        const char *detail = throttling_text(tester->arena, reasons);
        send_finding((struct finding){"throttling", detail ? "slow" : "passed", .detail = detail});
    }
}

// The A800 and H800 are sold with some of their links turned off.
static bool should_have_every_link(const struct check_target *target)
{
    return !gpu_model_matches("A800", target->model) && !gpu_model_matches("H800", target->model);
}

static void send_nvlinks(const struct device_tester *tester)
{
    struct nvlink_counts links = count_nvlinks(tester);
    struct finding finding = {"nvlinks", "passed", links.up, "links",
                              links.switched ? "to switches" : NULL};
    // Without switches, a link that is down may only lack its bridge.
    uint32_t expected = links.switched && should_have_every_link(tester->target)
                            ? links.up + links.down
                            : tester->target->switch_links;
    if (links.up < tester->links_before && links.up + links.down >= tester->links_before) {
        finding.result = "failed";
        finding.detail = text_format(tester->arena, "%u of %u NVLinks went down during the check",
                                     tester->links_before - links.up, tester->links_before);
    } else if (links.up == 0 &&
               (expected > 0 || (links.down > 0 && tester->target->needs_nvlink))) {
        finding.result = "failed";
        finding.detail = "it has no live NVLink, although its host has NVSwitches";
    } else if (links.up < expected) {
        finding.result = "slow";
        finding.detail = text_format(tester->arena, "%u of its %u NVLinks are down",
                                     expected - links.up, expected);
    }
    if (links.up + links.down + tester->links_before + expected > 0)
        send_finding(finding);
}

static void send_pcie_errors(const struct device_tester *tester)
{
    struct pcie_errors before = tester->pcie_errors, after = count_pcie_errors(tester);
    if (!before.known || !after.known)
        return;
    uint64_t replays = after.replays - MIN(before.replays, after.replays);
    struct finding finding = {"pcie-errors", "passed", (double)(after.replays + after.fatal),
                              "errors", NULL};
    if (after.fatal > before.fatal) {
        finding.result = "failed";
        finding.detail = "a fatal PCIe error during the check";
    } else if (replays > USUAL_PCIE_REPLAYS) {
        finding.result = replays > MOST_PCIE_REPLAYS ? "failed" : "warning";
        finding.detail =
            text_format(tester->arena,
                        "%" PRIu64 " PCIe packets had to be sent again during the check", replays);
    }
    send_finding(finding);
}

static void send_xids(const struct device_tester *tester)
{
    const char *fault = NULL;
    nvml_event event = {0};
    for (int i = 0;
         i < MOST_EVENTS && !fault && NVML(&tester->nvml, next_event, tester->xids, &event, 0) == 0;
         i++)
        fault = xid_describe(tester->arena, event.eventData);
    send_finding((struct finding){
        TEST_XID, fault ? "failed" : "passed",
        .detail = text_format(tester->arena, "%s during the check", fault ? fault : "no fault")});
}

void health_after(struct device_tester *tester)
{
    message_send_step("reading the GPU's health", 0.95, false);
    bool good = driver_verdicts_are_good(tester, true);
    if (tester->xids)
        send_xids(tester);
    if (!good)
        return;
    send_nvlinks(tester);
    send_pcie_errors(tester);
    if (tester->nvlink_errors.known)
        send_finding(nvlink_judge_errors(tester->arena, tester->nvlink_errors,
                                         nvlink_count_errors(&tester->nvml, tester->handle)));
}

// What NVML knows of a GPU. What a GPU does not report gives no finding.
#include "cuda/message.h"
#include "cuda/worker/tests.h"

// Tells whether the GPU is gone, and if so sends that.
static bool is_lost(const struct trial *trial, unsigned code)
{
    if (code != NVML_LOST && code != NVML_NEEDS_RESET)
        return false;
    send_finding(
        (struct finding){"health", "failed",
                         .detail = text_format(trial->arena, "the driver cannot reach it: %s",
                                               trial->nvml.error_text(code))});
    return true;
}

// Sends failures, and if `last` the rest too. Returns whether there was no failure.
static bool errors_are_absent(const struct trial *trial, bool last)
{
    const struct nvml *nvml = &trial->nvml;
    unsigned long long errors = 0;
    unsigned code =
        NVML(nvml, ecc_errors, trial->handle, NVML_UNCORRECTED, NVML_SINCE_RESET, &errors);
    if (is_lost(trial, code))
        return false;
    if (code == 0 && errors > 0) {
        const char *detail = text_format(trial->arena, "%llu uncorrected ECC error%s %s", errors,
                                         text_plural(errors),
                                         last ? "during the check" : "since the GPU's last reset");
        send_finding((struct finding){"ecc", "failed", (double)errors, "errors", detail});
        return false;
    }
    if (code == 0 && last)
        send_finding((struct finding){"ecc", "passed", 0, "errors", NULL});

    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    if (NVML(nvml, remapped_rows, trial->handle, &corrected, &uncorrected, &pending, &failed) != 0)
        return true;
    const char *detail = failed    ? "a bad row of memory could not be replaced"
                         : pending ? "a row will be replaced at the GPU's next reset"
                                   : NULL;
    if (failed || last)
        send_finding((struct finding){"row-remapping", failed ? "failed" : "passed",
                                      corrected + uncorrected, "rows", detail});
    return !failed;
}

struct nvlinks {
    uint32_t up, down;
    bool switched;
};

static struct nvlinks count_nvlinks(const struct trial *trial)
{
    struct nvlinks links = {0};
    for (unsigned link = 0; link < MAX_NVLINKS; link++) {
        unsigned up = 0, type = NVML_TO_UNKNOWN;
        if (NVML(&trial->nvml, link_is_up, trial->handle, link, &up) != 0)
            continue;
        links.up += up != 0;
        links.down += up == 0;
        if (up && !links.switched)
            links.switched = NVML(&trial->nvml, link_end_type, trial->handle, link, &type) == 0 &&
                             type == NVML_TO_SWITCH;
    }
    return links;
}

bool health_before(struct trial *trial)
{
    struct error error = {.arena = trial->arena};
    if (!nvml_start(&trial->nvml, &error))
        return send_broken_driver(error.message);
    // Asking by UUID would fail if any other GPU were lost.
    unsigned code = NVML(&trial->nvml, device, trial->target->nvml_index, &trial->handle);
    if (is_lost(trial, code))
        return false;
    if (code != 0)
        return send_broken_driver(trial->nvml.error_text(code));
    trial->links_before = count_nvlinks(trial).up;
    return errors_are_absent(trial, false);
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

void health_under_load(struct trial *trial)
{
    const struct nvml *nvml = &trial->nvml;
    unsigned width = 0, best = 0;
    // A GPU that is on one chip with the CPU makes no use of its link.
    if (!rig_attribute(&trial->rig, CUDA_INTEGRATED) &&
        NVML(nvml, pcie_width, trial->handle, &width) == 0 &&
        NVML(nvml, best_pcie_width, trial->handle, &best) == 0) {
        const char *detail = text_format(trial->arena, "PCIe x%u under load, of x%u", width, best);
        send_finding((struct finding){"pcie-width", width < best ? "slow" : "passed", width,
                                      "lanes", detail});
    }
    unsigned long long reasons = 0;
    if (NVML(nvml, throttling, trial->handle, &reasons) == 0) {
        const char *detail = throttling_text(trial->arena, reasons);
        send_finding((struct finding){"throttling", detail ? "slow" : "passed", .detail = detail});
    }
}

void health_after(struct trial *trial)
{
    message_send_step("reading the GPU's health", 0.95, false);
    if (!errors_are_absent(trial, true))
        return;
    struct nvlinks links = count_nvlinks(trial);
    struct finding finding = {"nvlinks", "passed", links.up, "links",
                              links.switched ? "to switches" : NULL};
    if (links.up < trial->links_before && links.up + links.down >= trial->links_before) {
        finding.result = "failed";
        finding.detail = text_format(trial->arena, "%u of %u NVLinks went down during the check",
                                     trial->links_before - links.up, trial->links_before);
    } else if (links.switched && links.down > 0) {
        // Without switches, a link that is down may only lack its bridge.
        finding.result = "slow";
        finding.detail = text_format(trial->arena, "%u of its %u NVLinks are down", links.down,
                                     links.up + links.down);
    }
    if (links.up + links.down + trial->links_before > 0)
        send_finding(finding);
}

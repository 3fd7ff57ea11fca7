#include <stdio.h>
#include <string.h>

#include "tests/standin/standin.h"

enum { UNINITIALISED = 1, NOT_FOUND = 6, TIMEOUT = 10, WRONG_VERSION = 25 };
enum { SWITCH_LINKS = 18, BRIDGE_LINKS = 12, MIG_SLOTS = 7 };

static unsigned starts; // that have not been shut down

static struct standin_gpu *gpu_of(nvml_device device)
{
    return (struct standin_gpu *)device;
}

static unsigned has(nvml_device device, enum trait trait)
{
    return gpu_of(device)->traits[trait];
}

static bool is_from(nvml_device device, unsigned capability)
{
    return standin_capability(gpu_of(device)) >= capability;
}

static bool is_lost(nvml_device device)
{
    return has(device, TRAIT_LOST) ||
           (has(device, TRAIT_LOST_UNDER_LOAD) && gpu_of(device)->has_run);
}

unsigned standin_nvml_refusal(nvml_device device)
{
    return !starts           ? UNINITIALISED
           : !device         ? NVML_INVALID_ARGUMENT
           : is_lost(device) ? NVML_LOST
                             : 0;
}

const char *nvmlErrorString(unsigned code)
{
    return code == NVML_LOST ? "GPU is lost"
           : code == 9       ? "Driver Not Loaded"
           : code == 18      ? "Driver/library version mismatch"
                             : "Unknown Error";
}

unsigned nvmlInit_v2(void)
{
    if (standin_machine()->logs_nvml)
        standin_log("nvml\n");
    if (standin_machine()->nvml_hangs)
        standin_hang();
    starts += !standin_machine()->nvml_error;
    return standin_machine()->nvml_error;
}

unsigned nvmlInitWithFlags(unsigned flags)
{
    return flags ? NVML_INVALID_ARGUMENT : nvmlInit_v2();
}

unsigned nvmlShutdown(void)
{
    return starts ? (starts--, 0) : UNINITIALISED;
}

unsigned nvmlSystemGetDriverVersion(char *text, unsigned size)
{
    snprintf(text, size, "%u.65.06", standin_machine()->driver);
    return 0;
}

unsigned nvmlDeviceGetCount_v2(unsigned *count)
{
    standin_refresh();
    if (standin_machine()->nvml_hangs)
        standin_hang();
    *count = standin_machine()->whole;
    return starts ? 0 : UNINITIALISED;
}

unsigned nvmlDeviceGetIndex(nvml_device device, unsigned *index)
{
    *index = gpu_of(device)->index;
    return gpu_of(device)->parent ? NVML_INVALID_ARGUMENT : 0;
}

unsigned nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_device *device)
{
    if (index >= (unsigned)standin_machine()->whole)
        return NVML_INVALID_ARGUMENT;
    nvml_device found = (nvml_device)&standin_machine()->gpus[index];
    if (has(found, TRAIT_HIDDEN) || is_lost(found))
        return is_lost(found) ? NVML_LOST : NVML_NO_PERMISSION;
    *device = found;
    return 0;
}

unsigned nvmlDeviceGetUUID(nvml_device device, char *text, unsigned size)
{
    char uuid[NVML_TEXT_SIZE];
    standin_uuid_text(gpu_of(device), uuid, sizeof uuid);
    snprintf(text, size, "%s", uuid + (has(device, TRAIT_BARE_UUID) ? strlen("GPU-") : 0));
    return 0;
}

unsigned nvmlDeviceGetName(nvml_device device, char *text, unsigned size)
{
    snprintf(text, size, "%s",
             has(device, TRAIT_GARBLED_NAME) ? "\xf8\x95\xa0\x81\x8e\xf8\x91\x80\x81\x89"
                                             : gpu_of(device)->model);
    return 0;
}

unsigned nvmlDeviceGetPciInfo_v3(nvml_device device, nvml_pci *pci)
{
    *pci = (nvml_pci){.domain = 0x5a1, .bus = 0x10 + gpu_of(device)->index};
    return 0;
}

// Each four GPUs have a NUMA node with 48 CPUs, and each two a PCIe switch.
unsigned nvmlDeviceGetCpuAffinity(nvml_device device, unsigned size, unsigned long *mask)
{
    memset(mask, 0, size * sizeof *mask);
    int first = gpu_of(device)->index / 4 * 48;
    for (int cpu = first; cpu < first + 48; cpu++)
        mask[cpu / 64] |= 1UL << cpu % 64;
    return 0;
}

unsigned nvmlDeviceGetMemoryAffinity(nvml_device device, unsigned size, unsigned long *mask,
                                     unsigned scope)
{
    memset(mask, 0, size * sizeof *mask);
    *mask = 1UL << gpu_of(device)->index / 4;
    return scope == NVML_NUMA_NODES ? 0 : NVML_INVALID_ARGUMENT;
}

unsigned nvmlDeviceGetTopologyCommonAncestor(nvml_device one, nvml_device other, unsigned *path)
{
    int a = gpu_of(one)->index, b = gpu_of(other)->index;
    *path = a / 2 == b / 2 ? NVML_ONE_SWITCH : a / 4 == b / 4 ? NVML_ONE_NODE : 50;
    return gpu_of(one)->parent || gpu_of(other)->parent ? NVML_INVALID_ARGUMENT : 0;
}

unsigned nvmlDeviceGetP2PStatus(nvml_device one, nvml_device other, unsigned kind, unsigned *status)
{
    const struct standin_gpu *a = gpu_of(one), *b = gpu_of(other);
    bool joined =
        a->wiring == b->wiring &&
        (a->wiring == WIRING_SWITCH || (a->wiring == WIRING_PAIRS && (a->index ^ 1) == b->index));
    *status = joined || kind != NVML_OVER_NVLINK ? 0 : 5;
    return 0;
}

static unsigned link_count(const struct standin_gpu *gpu)
{
    return gpu->wiring == WIRING_SWITCH ? SWITCH_LINKS : gpu->wiring ? BRIDGE_LINKS : 0;
}

static unsigned live_links(const struct standin_gpu *gpu)
{
    unsigned down = gpu->traits[TRAIT_LINKS_DOWN] + (gpu->traits[TRAIT_LINK_DROPS] && gpu->has_run);
    return link_count(gpu) - MIN(down, link_count(gpu));
}

static unsigned link_speed(const struct standin_gpu *gpu)
{
    return gpu->traits[TRAIT_LINK_SPEED] ? gpu->traits[TRAIT_LINK_SPEED] : 26562;
}

double standin_nvlink_speed(const struct standin_gpu *gpu)
{
    return 1e6 * link_speed(gpu) * live_links(gpu);
}

// It cannot tell a sleeping link from a dead one.
unsigned nvmlDeviceGetNvLinkState(nvml_device device, unsigned link, unsigned *up)
{
    const struct standin_gpu *gpu = gpu_of(device);
    if (is_lost(device) || gpu->wiring == WIRING_NONE)
        return is_lost(device) ? NVML_LOST : NVML_NOT_SUPPORTED;
    *up = link < live_links(gpu) && !has(device, TRAIT_LINKS_ASLEEP);
    return link < link_count(gpu) ? 0 : NVML_INVALID_ARGUMENT;
}

// False where this generation of GPU lacks the field. A healthy GPU has had a few errors before.
static bool field_value(nvml_device device, unsigned field, unsigned link, uint64_t *value)
{
    const struct standin_gpu *gpu = gpu_of(device);
    bool linked = link < link_count(gpu), first = gpu->has_used_nvlink && link == 0;
    bool hopper = is_from(device, 90) && !is_from(device, 100);
    switch (field) {
    case NVML_FIELD_RECOVERY_ACTION:
        *value = has(device, TRAIT_RECOVERY_ACTION);
        return standin_machine()->driver >= 570;
    case NVML_FIELD_PCIE_REPLAYS:
        *value = 500 + gpu->has_run * has(device, TRAIT_PCIE_REPLAYS);
        return true;
    case NVML_FIELD_PCIE_FATAL_ERRORS:
        *value = 1 + gpu->has_run * has(device, TRAIT_PCIE_FATAL);
        return true;
    case NVML_FIELD_LINK_STATE:
        *value = link >= live_links(gpu) ? 0 : has(device, TRAIT_LINKS_ASLEEP) ? 2 : 1;
        return linked;
    case NVML_FIELD_ALL_LINKS_SPEED:
    case NVML_FIELD_LINK_SPEED:
        *value = link_speed(gpu);
        return linked && is_from(device, 90) == (field == NVML_FIELD_LINK_SPEED);
    case NVML_FIELD_ALL_LINKS_REPLAYS:
    case NVML_FIELD_LINK_REPLAYS:
    case NVML_FIELD_LINK5_BAD_PACKETS:
        *value = 3 + first * has(device, TRAIT_NVLINK_REPLAYS);
        break;
    case NVML_FIELD_ALL_LINKS_RECOVERIES:
    case NVML_FIELD_LINK_RECOVERIES:
    case NVML_FIELD_LINK5_RECOVERIES:
        *value = 1 + first * has(device, TRAIT_NVLINK_RECOVERIES);
        break;
    default:
        return false;
    }
    return linked && (field >= NVML_FIELD_LINK5_BAD_PACKETS ? is_from(device, 100)
                      : field >= NVML_FIELD_LINK_REPLAYS    ? hopper
                                                            : !is_from(device, 90));
}

unsigned nvmlDeviceGetFieldValues(nvml_device device, int count, nvml_field *fields)
{
    for (nvml_field *field = fields; field < fields + count; field++) {
        uint64_t value = 0;
        bool known =
            (standin_machine()->driver >= 525 || field->fieldId < NVML_FIELD_LINK_REPLAYS) &&
            field_value(device, field->fieldId, field->scopeId, &value);
        field->nvmlReturn = is_lost(device) ? NVML_LOST : known ? 0 : NVML_NOT_SUPPORTED;
        // What lies outside the value's own type is left undefined.
        field->value.ullVal = UINT64_MAX;
        field->valueType = NVML_32_BITS;
        if (known)
            field->value.uiVal = (unsigned)value;
    }
    return 0;
}

unsigned nvmlDeviceGetNvLinkRemotePciInfo_v2(nvml_device device, unsigned link, nvml_pci *pci)
{
    (void)link;
    if (gpu_of(device)->wiring != WIRING_PAIRS)
        return NVML_NOT_SUPPORTED;
    return nvmlDeviceGetPciInfo_v3((nvml_device)&standin_machine()->gpus[gpu_of(device)->index ^ 1],
                                   pci);
}

unsigned nvmlDeviceGetNvLinkRemoteDeviceType(nvml_device device, unsigned link, unsigned *type)
{
    (void)link;
    *type = gpu_of(device)->wiring == WIRING_SWITCH ? NVML_TO_SWITCH : 0;
    return 0;
}

unsigned nvmlDeviceGetGpuFabricInfoV(nvml_device device, nvml_fabric *fabric)
{
    if (standin_machine()->driver < 550)
        return NVML_NO_SUCH_FUNCTION;
    if (fabric->version != NVML_FABRIC_VERSION || gpu_of(device)->wiring != WIRING_SWITCH)
        return NVML_NOT_SUPPORTED;
    fabric->state = NVML_FABRIC_READY;
    fabric->status = has(device, TRAIT_FABRIC_STATUS);
    // Each flag is 1 for true and 2 for false.
    fabric->healthMask = has(device, TRAIT_FABRIC_HEALTH) ? has(device, TRAIT_FABRIC_HEALTH) : 0xaa;
    fabric->cliqueId = standin_machine()->clique;
    memset(fabric->clusterUuid, fabric->cliqueId ? 0xcc : 0, sizeof fabric->clusterUuid);
    return 0;
}

unsigned nvmlDeviceGetMigMode(nvml_device device, unsigned *current, unsigned *pending)
{
    *current = *pending = has(device, TRAIT_MIG_MODE);
    return 0;
}

unsigned nvmlDeviceGetMaxMigDeviceCount(nvml_device device, unsigned *count)
{
    *count = has(device, TRAIT_MIG_MODE) ? MIG_SLOTS : 0;
    return 0;
}

// The first slot is empty, as after an instance has been destroyed.
unsigned nvmlDeviceGetMigDeviceHandleByIndex(nvml_device device, unsigned slot,
                                             nvml_device *instance)
{
    struct standin *machine = standin_machine();
    for (int i = machine->whole; i < machine->count && slot > 0; i++) {
        if (machine->gpus[i].parent == gpu_of(device) && --slot == 0) {
            *instance = (nvml_device)&machine->gpus[i];
            return 0;
        }
    }
    return NOT_FOUND;
}

static unsigned list(nvml_device device, const char *kinds, unsigned *count, nvml_process *out)
{
    unsigned room = *count;
    *count = 0;
    for (unsigned i = 0; i < gpu_of(device)->process_count; i++)
        if (strstr(kinds, gpu_of(device)->processes[i].kind) && (*count)++ < room)
            out[*count - 1] = gpu_of(device)->processes[i].process;
    return *count > room ? NVML_TOO_SMALL : 0;
}

unsigned nvmlDeviceGetComputeRunningProcesses_v2(nvml_device device, unsigned *count,
                                                 nvml_process *out)
{
    return list(device, "compute both", count, out);
}

unsigned nvmlDeviceGetComputeRunningProcesses_v3(nvml_device device, unsigned *count,
                                                 nvml_process *out)
{
    return nvmlDeviceGetComputeRunningProcesses_v2(device, count, out);
}

unsigned nvmlDeviceGetGraphicsRunningProcesses_v3(nvml_device device, unsigned *count,
                                                  nvml_process *out)
{
    return nvmlDeviceGetGraphicsRunningProcesses_v2(device, count, out);
}

unsigned nvmlDeviceGetMPSComputeRunningProcesses_v2(nvml_device device, unsigned *count,
                                                    nvml_process *out)
{
    return list(device, "mps", count, out);
}

unsigned nvmlDeviceGetGraphicsRunningProcesses_v2(nvml_device device, unsigned *count,
                                                  nvml_process *out)
{
    return list(device, "display both", count, out);
}

unsigned nvmlDeviceGetComputeMode(nvml_device device, unsigned *mode)
{
    *mode = has(device, TRAIT_PROHIBITED) ? 2 : has(device, TRAIT_EXCLUSIVE) ? 3 : 0;
    return 0;
}

// A set of events is the place where its one GPU is noted.
unsigned nvmlEventSetCreate(nvml_events *events)
{
    static nvml_device watched;
    *events = (nvml_events)&watched;
    return 0;
}

unsigned nvmlDeviceRegisterEvents(nvml_device device, unsigned long long types, nvml_events events)
{
    *(nvml_device *)events = device;
    gpu_of(device)->watched = types & NVML_XID_EVENTS && !gpu_of(device)->has_run;
    return 0;
}

unsigned nvmlEventSetWait_v2(nvml_events events, nvml_event *event, unsigned milliseconds)
{
    (void)milliseconds;
    nvml_device device = *(nvml_device *)events;
    if (!device || !gpu_of(device)->watched || !gpu_of(device)->has_run || !has(device, TRAIT_XID))
        return TIMEOUT;
    gpu_of(device)->watched = false;
    *event = (nvml_event){device, NVML_XID_EVENTS, .eventData = has(device, TRAIT_XID)};
    return 0;
}

// Ampere replaced the retirement of pages with the remapping of rows.
unsigned nvmlDeviceGetRetiredPagesPendingStatus(nvml_device device, unsigned *pending)
{
    *pending = has(device, TRAIT_RETIREMENT_PENDING);
    return is_from(device, 80) ? NVML_NOT_SUPPORTED : 0;
}

unsigned nvmlDeviceGetSramEccErrorStatus(nvml_device device, nvml_sram *sram)
{
    if (standin_machine()->driver < 535 || !is_from(device, 80))
        return NVML_NOT_SUPPORTED;
    sram->bThresholdExceeded = has(device, TRAIT_SRAM_WORN);
    return sram->version == NVML_SRAM_VERSION ? 0 : WRONG_VERSION;
}

unsigned nvmlDeviceGetRepairStatus(nvml_device device, nvml_repairs *repairs)
{
    if (standin_machine()->driver < 580 || !is_from(device, 80))
        return NVML_NOT_SUPPORTED;
    repairs->bChannelRepairPending = 0;
    repairs->bTpcRepairPending = has(device, TRAIT_REPAIR_PENDING);
    return repairs->version == NVML_REPAIRS_VERSION ? 0 : WRONG_VERSION;
}

unsigned nvmlDeviceGetMaxClockInfo(nvml_device device, unsigned clock, unsigned *megahertz)
{
    (void)device;
    *megahertz = 1980;
    return clock == NVML_MULTIPROCESSOR_CLOCK ? 0 : NVML_NOT_SUPPORTED;
}

unsigned nvmlDeviceGetClockInfo(nvml_device device, unsigned clock, unsigned *megahertz)
{
    bool working = gpu_of(device)->working || has(device, TRAIT_MIG_MODE);
    unsigned code = nvmlDeviceGetMaxClockInfo(device, clock, megahertz);
    *megahertz = *megahertz *
                 (!working                   ? 17
                  : has(device, TRAIT_CLOCK) ? has(device, TRAIT_CLOCK)
                                             : 100) /
                 100;
    return code;
}

unsigned nvmlDeviceGetTotalEccErrors(nvml_device device, unsigned type, unsigned since,
                                     unsigned long long *count)
{
    // A healthy GPU has corrected errors, and has had others in its life.
    *count = type != NVML_UNCORRECTED || since != NVML_SINCE_RESET || has(device, TRAIT_OLD_ECC) ||
             (has(device, TRAIT_ECC) && gpu_of(device)->has_run);
    return is_lost(device) ? NVML_LOST : 0;
}

unsigned nvmlDeviceGetRemappedRows(nvml_device device, unsigned *corrected, unsigned *uncorrected,
                                   unsigned *pending, unsigned *failed)
{
    *corrected = 1;
    *uncorrected = 0;
    *pending = has(device, TRAIT_REMAP_PENDING);
    *failed = has(device, TRAIT_REMAP_FAILED);
    return has(device, TRAIT_MIG_MODE) || !is_from(device, 80) ? NVML_NOT_SUPPORTED : 0;
}

unsigned nvmlDeviceGetCurrPcieLinkWidth(nvml_device device, unsigned *width)
{
    bool working = gpu_of(device)->working || has(device, TRAIT_MIG_MODE);
    *width = working && !has(device, TRAIT_NARROW_PCIE) ? 16 : 4;
    return 0;
}

unsigned nvmlDeviceGetMaxPcieLinkWidth(nvml_device device, unsigned *width)
{
    (void)device;
    *width = 16;
    return 0;
}

unsigned nvmlDeviceGetMaxPcieLinkGeneration(nvml_device device, unsigned *generation)
{
    *generation = is_from(device, 90) ? 5 : is_from(device, 80) ? 4 : 3;
    return 0;
}

// A healthy GPU is idle, or at its power cap.
unsigned nvmlDeviceGetCurrentClocksThrottleReasons(nvml_device device, unsigned long long *reasons)
{
    *reasons = !gpu_of(device)->working ? 0x1 : has(device, TRAIT_HOT) ? 0x48 : 0x4;
    return 0;
}

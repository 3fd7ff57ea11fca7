#include <stdio.h>
#include <string.h>

#include "tests/standin/standin.h"

enum { INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6 };
enum { SWITCH_LINKS = 18, BRIDGE_LINKS = 12, MIG_SLOTS = 7 };

static struct standin_gpu *gpu_of(nvml_device device)
{
    return (struct standin_gpu *)device;
}

static bool has(nvml_device device, enum fault fault)
{
    return gpu_of(device)->faults[fault];
}

static bool is_lost(nvml_device device)
{
    return has(device, FAULT_LOST) ||
           (has(device, FAULT_LOST_UNDER_LOAD) && gpu_of(device)->has_run);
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
    if (standin_machine()->nvml_hangs)
        standin_hang();
    return standin_machine()->nvml_error;
}

unsigned nvmlSystemGetDriverVersion(char *text, unsigned size)
{
    snprintf(text, size, "580.65.06");
    return 0;
}

unsigned nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = standin_machine()->whole;
    return 0;
}

unsigned nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_device *device)
{
    if (index >= (unsigned)standin_machine()->whole)
        return INVALID_ARGUMENT;
    nvml_device found = (nvml_device)&standin_machine()->gpus[index];
    if (has(found, FAULT_HIDDEN) || is_lost(found))
        return is_lost(found) ? NVML_LOST : NVML_NO_PERMISSION;
    *device = found;
    return 0;
}

unsigned nvmlDeviceGetUUID(nvml_device device, char *text, unsigned size)
{
    standin_uuid_text(gpu_of(device), text, size);
    return 0;
}

unsigned nvmlDeviceGetName(nvml_device device, char *text, unsigned size)
{
    snprintf(text, size, "%s", gpu_of(device)->model);
    return 0;
}

unsigned nvmlDeviceGetPciInfo_v3(nvml_device device, nvml_pci *pci)
{
    *pci = (nvml_pci){.domain = 0x5a1, .bus = 0x10 + gpu_of(device)->index};
    return 0;
}

unsigned nvmlDeviceGetMemoryInfo(nvml_device device, nvml_memory *memory)
{
    if (has(device, FAULT_UNIFIED) || has(device, FAULT_MIG_MODE))
        return has(device, FAULT_UNIFIED) ? NOT_SUPPORTED : NVML_NO_PERMISSION;
    *memory = (nvml_memory){.total = gpu_of(device)->memory, .free = gpu_of(device)->memory};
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
    return scope == NVML_NUMA_NODES ? 0 : INVALID_ARGUMENT;
}

unsigned nvmlDeviceGetTopologyCommonAncestor(nvml_device one, nvml_device other, unsigned *path)
{
    int a = gpu_of(one)->index, b = gpu_of(other)->index;
    *path = a / 2 == b / 2 ? NVML_ONE_SWITCH : a / 4 == b / 4 ? NVML_ONE_NODE : 50;
    return gpu_of(one)->parent || gpu_of(other)->parent ? INVALID_ARGUMENT : 0;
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

unsigned nvmlDeviceGetNvLinkState(nvml_device device, unsigned link, unsigned *up)
{
    const struct standin_gpu *gpu = gpu_of(device);
    if (is_lost(device) || gpu->wiring == WIRING_NONE)
        return is_lost(device) ? NVML_LOST : NOT_SUPPORTED;
    if (link >= (gpu->wiring == WIRING_SWITCH ? SWITCH_LINKS : BRIDGE_LINKS))
        return INVALID_ARGUMENT;
    *up = link != 1 ||
          !(has(device, FAULT_LINK_DOWN) || (has(device, FAULT_LINK_DROPS) && gpu->has_run));
    *up &= !has(device, FAULT_LINKS_DOWN);
    return 0;
}

unsigned nvmlDeviceGetNvLinkRemotePciInfo_v2(nvml_device device, unsigned link, nvml_pci *pci)
{
    (void)link;
    if (gpu_of(device)->wiring != WIRING_PAIRS)
        return NOT_SUPPORTED;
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
    if (fabric->version != NVML_FABRIC_VERSION || gpu_of(device)->wiring != WIRING_SWITCH)
        return NOT_SUPPORTED;
    fabric->state = NVML_FABRIC_READY;
    fabric->status = 0;
    fabric->cliqueId = standin_machine()->clique;
    memset(fabric->clusterUuid, fabric->cliqueId ? 0xcc : 0, sizeof fabric->clusterUuid);
    return 0;
}

unsigned nvmlDeviceGetMigMode(nvml_device device, unsigned *current, unsigned *pending)
{
    *current = *pending = has(device, FAULT_MIG_MODE);
    return 0;
}

unsigned nvmlDeviceGetMaxMigDeviceCount(nvml_device device, unsigned *count)
{
    *count = has(device, FAULT_MIG_MODE) ? MIG_SLOTS : 0;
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

unsigned nvmlDeviceGetDisplayActive(nvml_device device, unsigned *active)
{
    *active = 0;
    list(device, "display", active, NULL);
    return 0;
}

unsigned nvmlDeviceGetTotalEccErrors(nvml_device device, unsigned type, unsigned since,
                                     unsigned long long *count)
{
    // A healthy GPU has corrected errors, and has had others in its life.
    *count = type != NVML_UNCORRECTED || since != NVML_SINCE_RESET || has(device, FAULT_OLD_ECC) ||
             (has(device, FAULT_ECC) && gpu_of(device)->has_run);
    return is_lost(device) ? NVML_LOST : 0;
}

unsigned nvmlDeviceGetRemappedRows(nvml_device device, unsigned *corrected, unsigned *uncorrected,
                                   unsigned *pending, unsigned *failed)
{
    *corrected = 1;
    *uncorrected = *pending = 0;
    *failed = has(device, FAULT_REMAP_FAILED);
    return has(device, FAULT_MIG_MODE) ? NOT_SUPPORTED : 0;
}

unsigned nvmlDeviceGetCurrPcieLinkWidth(nvml_device device, unsigned *width)
{
    bool working = gpu_of(device)->working || has(device, FAULT_MIG_MODE);
    *width = working && !has(device, FAULT_NARROW_PCIE) ? 16 : 4;
    return 0;
}

unsigned nvmlDeviceGetMaxPcieLinkWidth(nvml_device device, unsigned *width)
{
    (void)device;
    *width = 16;
    return 0;
}

// A healthy GPU is idle, or at its power cap.
unsigned nvmlDeviceGetCurrentClocksThrottleReasons(nvml_device device, unsigned long long *reasons)
{
    *reasons = !gpu_of(device)->working ? 0x1 : has(device, FAULT_HOT) ? 0x48 : 0x4;
    return 0;
}

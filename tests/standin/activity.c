// What NVML says that a GPU is doing: memory, utilisation, accounting and energy.
#include <time.h>

#include "tests/standin/standin.h"

enum { NOT_FOUND = 6, WRONG_VERSION = 25 };
enum { SAMPLES = 71, SAMPLE_MICROSECONDS = 200000, RING_START = 30, IDLE_WATTS = 60 };

static const struct standin_gpu *gpu_of(nvml_device device)
{
    return (const struct standin_gpu *)device;
}

static uint64_t now_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// Under MIG, neither the GPU nor its instances say how busy they are.
static unsigned refusal_under_mig(nvml_device device)
{
    unsigned refusal = standin_nvml_refusal(device);
    if (refusal)
        return refusal;
    return gpu_of(device)->parent                   ? NVML_INVALID_ARGUMENT
           : gpu_of(device)->traits[TRAIT_MIG_MODE] ? NVML_NOT_SUPPORTED
                                                    : 0;
}

static unsigned read_memory(nvml_device device, nvml_memory_parts *memory)
{
    const struct standin_gpu *gpu = gpu_of(device);
    unsigned refusal = standin_nvml_refusal(device);
    if (refusal)
        return refusal;
    if (gpu->traits[TRAIT_UNIFIED] || gpu->traits[TRAIT_MIG_MODE])
        return gpu->traits[TRAIT_UNIFIED] ? NVML_NOT_SUPPORTED : NVML_NO_PERMISSION;
    memory->total = gpu->memory;
    memory->reserved = gpu->memory / 128;
    memory->used = 0;
    for (unsigned i = 0; i < gpu->process_count; i++)
        memory->used += gpu->processes[i].process.usedGpuMemory;
    memory->used = MIN(memory->used, memory->total - memory->reserved);
    memory->free = memory->total - memory->reserved - memory->used;
    return 0;
}

unsigned nvmlDeviceGetMemoryInfo(nvml_device device, nvml_memory *memory)
{
    nvml_memory_parts parts = {0};
    unsigned code = read_memory(device, &parts);
    if (code == 0)
        *memory = (nvml_memory){parts.total, parts.free, parts.used + parts.reserved};
    return code;
}

unsigned nvmlDeviceGetMemoryInfo_v2(nvml_device device, nvml_memory_parts *memory)
{
    if (standin_machine()->driver < 510)
        return NVML_NO_SUCH_FUNCTION;
    return memory->version == NVML_MEMORY_PARTS_VERSION ? read_memory(device, memory)
                                                        : WRONG_VERSION;
}

unsigned nvmlDeviceGetUtilizationRates(nvml_device device, nvml_utilisation *rates)
{
    unsigned refusal = refusal_under_mig(device);
    if (!refusal)
        *rates = (nvml_utilisation){gpu_of(device)->traits[TRAIT_BUSY], 0};
    return refusal;
}

// They come in the order of a ring, and the bytes beyond a sample's own type are left undefined.
unsigned nvmlDeviceGetSamples(nvml_device device, unsigned kind, unsigned long long after,
                              unsigned *type, unsigned *count, nvml_sample *samples)
{
    unsigned refusal = refusal_under_mig(device);
    if (refusal || !count || (samples && !*count))
        return refusal ? refusal : NVML_INVALID_ARGUMENT;
    const unsigned *traits = gpu_of(device)->traits;
    if (kind != NVML_UTILISATION_SAMPLES || traits[TRAIT_NO_SAMPLES])
        return traits[TRAIT_NO_SAMPLES] ? NOT_FOUND : NVML_NOT_SUPPORTED;
    unsigned room = *count;
    *type = NVML_32_BITS;
    *count = 0;
    uint64_t now = now_microseconds();
    for (unsigned i = 0; i < SAMPLES && (!samples || *count < room); i++) {
        uint64_t age = (uint64_t)(SAMPLES - (i + RING_START) % SAMPLES) * SAMPLE_MICROSECONDS;
        if (now - age <= after)
            continue;
        bool worked = traits[TRAIT_WORKED] && age >= traits[TRAIT_WORKED] * UINT64_C(1000000);
        if (samples) {
            samples[*count] = (nvml_sample){now - age, {.ullVal = UINT64_MAX}};
            samples[*count].sampleValue.uiVal = worked ? 100 : traits[TRAIT_BUSY];
        }
        ++*count;
    }
    return *count ? 0 : NOT_FOUND;
}

unsigned nvmlDeviceGetAccountingMode(nvml_device device, unsigned *is_on)
{
    unsigned refusal = refusal_under_mig(device);
    if (!refusal)
        *is_on = gpu_of(device)->traits[TRAIT_ACCOUNTING];
    return refusal;
}

unsigned nvmlDeviceGetAccountingBufferSize(nvml_device device, unsigned *size)
{
    *size = 4000;
    return refusal_under_mig(device);
}

// Processes 1 to 3 have ended, the second of them last. The record outlasts accounting itself.
enum { ENDED = 3, LAST_TO_END = 2 };

unsigned nvmlDeviceGetAccountingPids(nvml_device device, unsigned *count, unsigned *pids)
{
    unsigned refusal = refusal_under_mig(device);
    if (refusal || !count)
        return refusal ? refusal : NVML_INVALID_ARGUMENT;
    const struct standin_gpu *gpu = gpu_of(device);
    unsigned room = *count, ended = gpu->traits[TRAIT_LAST_ENDED] ? ENDED : 0;
    *count = ended + (gpu->traits[TRAIT_ACCOUNTING] ? gpu->process_count : 0);
    if (*count > room)
        return NVML_TOO_SMALL;
    for (unsigned i = 0; i < *count; i++)
        pids[i] = i < ended ? i + 1 : gpu->processes[i - ended].process.pid;
    return 0;
}

unsigned nvmlDeviceGetAccountingStats(nvml_device device, unsigned pid, nvml_accounting *process)
{
    const uint64_t hour_ms = 3600000;
    unsigned refusal = refusal_under_mig(device);
    if (refusal)
        return refusal;
    const struct standin_gpu *gpu = gpu_of(device);
    if (gpu->traits[TRAIT_LAST_ENDED] && pid >= 1 && pid <= ENDED) {
        uint64_t ago_ms =
            gpu->traits[TRAIT_LAST_ENDED] * UINT64_C(1000) + (pid == LAST_TO_END ? 0 : hour_ms);
        *process = (nvml_accounting){.time = hour_ms,
                                     .startTime = now_microseconds() - 1000 * (ago_ms + hour_ms)};
        return 0;
    }
    for (unsigned i = 0; i < gpu->process_count; i++)
        if (gpu->processes[i].process.pid == pid) {
            *process = (nvml_accounting){.startTime = now_microseconds() - 1000 * hour_ms,
                                         .isRunning = true};
            return 0;
        }
    return NOT_FOUND;
}

// GPUs before Volta have no such counter.
unsigned nvmlDeviceGetTotalEnergyConsumption(nvml_device device, unsigned long long *millijoules)
{
    unsigned refusal = standin_nvml_refusal(device);
    if (refusal || gpu_of(device)->parent || standin_capability(gpu_of(device)) < 70)
        return refusal ? refusal : NVML_NOT_SUPPORTED;
    *millijoules = now_microseconds() / 1000 * IDLE_WATTS +
                   gpu_of(device)->traits[TRAIT_JOULES] * UINT64_C(1000);
    return 0;
}

unsigned nvmlDeviceGetPowerUsage(nvml_device device, unsigned *milliwatts)
{
    unsigned refusal = standin_nvml_refusal(device);
    if (refusal || gpu_of(device)->parent)
        return refusal ? refusal : NVML_NOT_SUPPORTED;
    *milliwatts = 1000 * (IDLE_WATTS + 5 * gpu_of(device)->traits[TRAIT_BUSY]);
    return 0;
}

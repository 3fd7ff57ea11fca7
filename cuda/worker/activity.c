// What a GPU is doing, and has lately done. NVML has no "time of last use". The nearest that it
// keeps are some seconds of utilisation samples and, where an administrator has turned accounting
// on, when each process ended.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cuda/worker/discovery.h"
#include "engine/secrets.h"
#include "os/clock.h"

enum {
    MOST_SAMPLES = 4096,
    LONGEST_SAMPLE_MS = 2000, // the driver takes one to six a second
    LONGEST_COMMAND = 1024,
    MOST_READ_OF_COMMAND = 1 << 15,
};

// A full record has thousands of processes, and each is a call.
#define ACCOUNTING_SECONDS 0.1

// The first version counts what the driver keeps for itself, and nvidia-smi does not.
static int64_t memory_used(const struct nvml *nvml, nvml_device device)
{
    nvml_memory_parts parts = {.version = NVML_MEMORY_PARTS_VERSION};
    nvml_memory memory = {0};
    if (NVML(nvml, memory_parts, device, &parts) == 0)
        return (int64_t)parts.used;
    return NVML(nvml, memory, device, &memory) == 0 ? (int64_t)memory.used : NOT_MEASURED;
}

// Some GPUs take no samples while idle, or stamp them by another clock. So only an unbroken series
// of zeros that reaches the present counts.
static void read_samples(struct arena *arena, const struct nvml *nvml, nvml_device device,
                         struct gpu_activity *activity)
{
    unsigned type = 0, count = 0;
    if (NVML(nvml, samples, device, NVML_UTILISATION_SAMPLES, 0, &type, &count, NULL) != 0 ||
        count == 0 || count > MOST_SAMPLES)
        return;
    nvml_sample *samples = NEW_ARRAY(arena, nvml_sample, count);
    if (NVML(nvml, samples, device, NVML_UTILISATION_SAMPLES, 0, &type, &count, samples) != 0)
        return;

    // The buffer is a ring, so they may come in any order.
    int64_t now = clock_now_ms(), since = now, last_work = 0;
    for (unsigned i = 0; i < count; i++)
        if (samples[i].sampleValue.uiVal)
            last_work = MAX(last_work, (int64_t)(samples[i].timeStamp / 1000));
    for (int64_t before = 0; since != before;) {
        before = since;
        for (unsigned i = count; i-- > 0;) {
            int64_t at = (int64_t)(samples[i].timeStamp / 1000);
            if (at >= last_work && at < since && since - at <= LONGEST_SAMPLE_MS)
                since = at;
        }
    }
    activity->idle_ms = now - since;
    activity->work_ago_ms = last_work ? MAX(now - last_work, 1) : 0;
}

// The driver keeps its record of ended processes after accounting has been turned off.
static int64_t idle_ms_in_accounting(struct arena *arena, const struct nvml *nvml,
                                     nvml_device device)
{
    unsigned is_on = 0, count = 0;
    if (NVML(nvml, accounting_is_on, device, &is_on) != 0 || !is_on ||
        NVML(nvml, accounted_pids, device, &count, NULL) != NVML_TOO_SMALL)
        return 0;
    unsigned *pids = NEW_ARRAY(arena, unsigned, count);
    if (NVML(nvml, accounted_pids, device, &count, pids) != 0)
        return 0;
    double deadline = clock_seconds() + ACCOUNTING_SECONDS;
    int64_t now = clock_now_ms(), last_end = 0;
    for (unsigned i = 0; i < count; i++) {
        nvml_accounting process = {0};
        if (NVML(nvml, accounting, device, pids[i], &process) != 0 || process.isRunning ||
            !process.startTime || clock_seconds() > deadline)
            return 0;
        last_end = MAX(last_end, (int64_t)(process.startTime / 1000 + process.time));
    }
    return last_end ? MAX(now - last_end, 0) : 0;
}

struct gpu_activity discovery_activity(const struct gpu_discovery *discovery, uint32_t i,
                                       bool has_processes)
{
    const struct nvml *nvml = &discovery->nvml;
    nvml_device device = discovery->handles[i];
    struct gpu_activity activity = GPU_ACTIVITY_UNKNOWN;
    if (discovery->faults[i] || discovery->gpus[i].partitioned)
        return activity;
    activity.memory_used = memory_used(nvml, device);
    nvml_utilisation rates = {0};
    if (NVML(nvml, utilisation, device, &rates) != 0 || rates.gpu > 100)
        return activity;
    activity.utilisation = (int32_t)rates.gpu;
    if (rates.gpu > 0)
        return activity;

    read_samples(discovery->arena, nvml, device, &activity);
    if (!has_processes && !discovery->is_repeated) {
        int64_t accounted = idle_ms_in_accounting(discovery->arena, nvml, device);
        // Work that accounting has missed shows that its record is not whole.
        if (accounted && (!activity.work_ago_ms || accounted <= activity.work_ago_ms)) {
            activity.idle_ms = MAX(activity.idle_ms, accounted);
            activity.work_ago_ms = activity.idle_ms;
        }
    }
    unsigned long long millijoules = 0;
    unsigned milliwatts = 0;
    if (NVML(nvml, energy, device, &millijoules) == 0 &&
        NVML(nvml, power, device, &milliwatts) == 0) {
        activity.millijoules = (int64_t)millijoules;
        activity.milliwatts = milliwatts;
    }
    return activity;
}

// A worker reads it, since reading waits for a process that is stuck in the driver.
const char *process_command(struct arena *arena, unsigned pid)
{
    int file = open(text_format(arena, "/proc/%u/cmdline", pid), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    char *bytes = NEW_ARRAY(arena, char, MOST_READ_OF_COMMAND + 1);
    ssize_t length = read(file, bytes, MOST_READ_OF_COMMAND);
    close(file);
    struct strings words = {0};
    for (const char *word = bytes; word < bytes + length; word += strlen(word) + 1)
        if (*word)
            LIST_ADD(arena, &words, word);
    if (!words.count)
        return NULL;
    words = secrets_withhold(arena, &words);
    const char *command = text_join(arena, &words, " ");
    size_t end = MIN(strlen(command), LONGEST_COMMAND);
    while (end && (command[end] & 0xc0) == 0x80)
        end--;
    return text_copy(arena, command, end);
}

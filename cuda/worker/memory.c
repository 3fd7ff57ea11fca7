#include "base/units.h"
#include "cuda/kernels/patterns.h"
#include "cuda/message.h"
#include "cuda/sysfs.h"
#include "cuda/worker/tests.h"

#define MIB (1ULL << 20)
// What the driver itself takes for a process, which counts against a shared GPU's part.
#define CONTEXT_BYTES (512 * MIB)
// A CPU fills about 1 GiB a second, so of more than the most it takes only a sample.
#define LEAST_CPU_BYTES (MIB / 16)
#define SAMPLE_CPU_BYTES (32 * MIB)
#define MOST_CPU_BYTES (2048 * MIB)
// Healthy GPUs read at 75 to 95% of the rate of their memory's pins.
#define LEAST_OF_PEAK 0.6

// Sizes, as multiples of the cache's.
enum { QUICK_CACHES = 32, TIMED_CACHES = 16, PAST_CACHES = 4 };

static uint64_t less_context(uint64_t bytes)
{
    return bytes - MIN(bytes / 2, CONTEXT_BYTES);
}

bool memory_allowed(struct rig *rig, const struct target *target, uint64_t *bytes)
{
    size_t available = 0, total = 0;
    if (!rig_call(rig, rig->cuda->memory_info(&available, &total), "asking for free memory"))
        return false;
    *bytes = available;
    if (rig_attribute(rig, CUDA_INTEGRATED))
        *bytes /= 2; // it is the host's too
    if (is_shared(target))
        *bytes = MIN(*bytes, less_context(target->claimed ? target->claimed
                                                          : total / WHOLE_GPU * target->share));
    return true;
}

static bool allocate_on_gpu(struct trial *trial)
{
    struct rig *rig = &trial->rig;
    const struct target *target = trial->target;
    uint64_t allowed = 0, cache = MAX(rig_attribute(rig, CUDA_CACHE_BYTES), 4096);
    if (!memory_allowed(rig, target, &allowed))
        return false;

    uint64_t needed =
        is_shared(target) ? less_context(target->asked) : MAX(target->asked, PAST_CACHES * cache);
    if (rig_attribute(rig, CUDA_INTEGRATED))
        needed = MIN(needed, allowed);
    // The driver needs a little room of its own, and a desktop more.
    uint64_t spare =
        MIN(allowed / 16, rig_attribute(rig, CUDA_HAS_WATCHDOG) ? 512 * MIB : 32 * MIB);
    uint64_t wanted = MIN(trial->full ? UINT64_MAX : QUICK_CACHES * cache, allowed - spare);
    if (needed <= allowed && !rig_allocate(rig, MAX(needed, wanted)))
        return false;
    if (rig->bytes > 0 && rig->bytes >= needed)
        return true;
    return rig_fail(rig, "busy", "out of memory: %s is needed, and %s can be had",
                    units_size(rig->arena, MAX(needed, 1)),
                    units_size(rig->arena, needed <= allowed ? rig->bytes : allowed));
}

static bool allocate_on_cpu(struct trial *trial)
{
    uint64_t asked = trial->target->asked;
    // Other work shares the host, so half of what is available is left to it.
    bool whole = asked <= SAMPLE_CPU_BYTES ||
                 asked <= MIN(MOST_CPU_BYTES, sysfs_available_memory(trial->arena, "") / 2);
    // Each shard starts on a new cell.
    uint64_t padded = asked + trial->target->shards.count * sizeof(struct cell);
    uint64_t least = trial->full ? SAMPLE_CPU_BYTES : LEAST_CPU_BYTES;
    rig_allocate(&trial->rig, whole ? MAX(padded, least) : SAMPLE_CPU_BYTES);
    return trial->rig.bytes > 0 || rig_fail(&trial->rig, "busy", "the host is out of memory");
}

bool test_allocation(struct trial *trial)
{
    struct rig *rig = &trial->rig;
    uint64_t asked = trial->target->asked;
    message_send_step("allocating memory", 0.05, true);
    if (!(rig->cuda ? allocate_on_gpu(trial) : allocate_on_cpu(trial)))
        return send_trouble(rig, "allocation");
    if (rig->cuda)
        send_finding((struct finding){"allocation", "passed", (double)rig->bytes, "bytes", NULL});
    else if (rig->bytes < asked)
        send_finding((struct finding){
            "allocation", "unchecked",
            .detail = text_format(
                trial->arena, "only a sample of %s is tested, of the %s asked for",
                units_size(trial->arena, rig->bytes), units_size(trial->arena, asked))});
    return true;
}

// All is written before any is read, so that two addresses of one cell show. It is read in the
// order written, so that the cache holds only what is read last, and loses that on the way there.
static bool write_and_read(struct rig *rig, struct kernel_task task)
{
    return rig_begin(rig) && rig_sweep(rig, KERNEL_FILL, task) && rig_end(rig) && rig_begin(rig) &&
           rig_sweep(rig, KERNEL_VERIFY, task) && rig_end(rig) &&
           rig_memory_was_right(rig, "memory");
}

static struct pattern background(uint64_t bits)
{
    return (struct pattern){.base = {bits, bits}};
}

static void send_bandwidth(struct trial *trial, double seconds)
{
    const struct rig *rig = &trial->rig;
    if (seconds <= 0 || is_shared(trial->target) ||
        rig->bytes < TIMED_CACHES * rig_attribute(rig, CUDA_CACHE_BYTES))
        return;
    // Two transfers on each pin for each tick. An instance has only part of the bus.
    double peak = 2e3 * (double)rig_attribute(rig, CUDA_MEMORY_KILOHERTZ) *
                  (double)rig_attribute(rig, CUDA_MEMORY_BUS_BITS) / 8;
    if (rig_attribute(rig, CUDA_INTEGRATED) || strncmp(trial->target->uuid, "MIG-", 4) == 0)
        peak = 0;
    send_finding(rate_finding(trial->arena, "memory-bandwidth", (double)rig->bytes / seconds, peak,
                              LEAST_OF_PEAK));
}

bool test_memory(struct trial *trial)
{
    struct rig *rig = &trial->rig;
    // Between them, the backgrounds set any two bits of a word against each other.
    const struct pattern patterns[] = {
        pattern_scrambled(rig_new_seed(rig)),
        {.base = {0, 8}, .step = {16, 16}}, // each word's own address
        background(0),
        background(0x5555555555555555),
        background(0x3333333333333333),
        background(0x0f0f0f0f0f0f0f0f),
        background(0x00ff00ff00ff00ff),
        background(0x0000ffff0000ffff),
        background(0x00000000ffffffff),
        pattern_scrambled(rig_new_seed(rig)),
    };
    uint32_t count = trial->full ? COUNT_OF(patterns) : 1;
    double fastest = 0;
    for (uint32_t pass = 0; pass < 2 * count; pass++) {
        message_send_step("testing memory", 0.1 + 0.7 * pass / (2 * count), false);
        struct kernel_task task = {.pattern = patterns[pass / 2], .downwards = pass % 2};
        if (task.downwards)
            task.pattern = pattern_complement(task.pattern);
        if (!write_and_read(rig, task))
            return send_trouble(rig, "memory");
        // Only the passes that every level makes are timed, so that all figures compare.
        if (pass < 2)
            fastest = pass == 0 ? rig->seconds : MIN(fastest, rig->seconds);
    }

    bool cached = rig->bytes < PAST_CACHES * rig_attribute(rig, CUDA_CACHE_BYTES);
    const char *detail = text_format(
        trial->arena, "%u pattern%s and complement%s%s", count, text_plural(count),
        text_plural(count), cached ? "; the part held is too small to get past the cache" : "");
    send_finding((struct finding){"memory", "passed", (double)rig->bytes, "bytes", detail});
    send_bandwidth(trial, fastest);
    return true;
}

// Lays the shards one after another over the chunks, as far as those go, and counts the bytes.
static bool sweep_shards(struct trial *trial, enum kernel kernel, uint64_t seed, uint64_t *bytes)
{
    struct rig *rig = &trial->rig;
    struct cells room = {0};
    size_t next_chunk = 0;
    *bytes = 0;
    LIST_EACH (shard, &trial->target->shards) {
        uint64_t size = shard->elements * shard->element_size;
        uint64_t cells = (size + sizeof(struct cell) - 1) / sizeof(struct cell);
        struct kernel_task task = {.seed = seed++, .shard = *shard};
        while (task.first_cell < cells && (!cells_empty(room) || next_chunk < rig->chunks.count)) {
            if (cells_empty(room))
                room = rig->chunks.items[next_chunk++];
            task.memory = cells_first(room, MIN(room.size, cells - task.first_cell));
            if (!rig_launch(rig, kernel, task, 0))
                return false;
            room = cells_from(room, task.memory.size);
            task.first_cell += task.memory.size;
        }
        *bytes += MIN(size, task.first_cell * sizeof(struct cell));
    }
    return true;
}

bool test_tensors(struct trial *trial)
{
    struct rig *rig = &trial->rig;
    if (trial->target->shards.count == 0)
        return true;
    uint64_t seed = rig_new_seed(rig), bytes = 0;
    const enum kernel kernels[] = {KERNEL_FILL_SHARD, KERNEL_VERIFY_SHARD};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        message_send_step("testing tensor shards", 0.8, false);
        if (!rig_begin(rig) || !sweep_shards(trial, kernels[i], seed, &bytes) || !rig_end(rig) ||
            !rig_memory_was_right(rig, "a tensor's shard"))
            return send_trouble(rig, "tensors");
    }
    send_finding((struct finding){"tensors", "passed", (double)bytes, "bytes", NULL});
    return true;
}

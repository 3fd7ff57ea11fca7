#include "base/units.h"
#include "cuda/kernels/patterns.h"
#include "cuda/message.h"
#include "cuda/sysfs.h"
#include "cuda/worker/device_tester.h"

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

bool memory_allowed(struct executor *executor, const struct check_target *target, uint64_t *bytes)
{
    size_t available = 0, total = 0;
    if (!executor_call(executor, executor->cuda->memory_info(&available, &total),
                       "asking for free memory"))
        return false;
    *bytes = available;
    if (executor_attribute(executor, CUDA_INTEGRATED))
        *bytes /= 2; // it is the host's too
    if (is_shared(target))
        *bytes = MIN(*bytes, less_context(target->held_memory ? target->held_memory
                                                              : total / WHOLE_GPU * target->share));
    return true;
}

static bool allocate_on_gpu(struct device_tester *tester)
{
    struct executor *executor = &tester->executor;
    const struct check_target *target = tester->target;
    uint64_t allowed = 0, cache = MAX(executor_attribute(executor, CUDA_CACHE_BYTES), 4096);
    if (!memory_allowed(executor, target, &allowed))
        return false;

    uint64_t needed = is_shared(target) ? less_context(target->needed_memory)
                                        : MAX(target->needed_memory, PAST_CACHES * cache);
    if (executor_attribute(executor, CUDA_INTEGRATED))
        needed = MIN(needed, allowed);
    // The driver needs a little room of its own, and a desktop more.
    uint64_t spare =
        MIN(allowed / 16, executor_attribute(executor, CUDA_HAS_WATCHDOG) ? 512 * MIB : 32 * MIB);
    uint64_t wanted = MIN(tester->full ? UINT64_MAX : QUICK_CACHES * cache, allowed - spare);
    if (needed <= allowed && !executor_allocate(executor, MAX(needed, wanted)))
        return false;
    if (executor->bytes > 0 && executor->bytes >= needed)
        return true;
    return executor_fail(
        executor, "busy", "out of memory: %s is needed, and %s can be had",
        units_size(executor->arena, MAX(needed, 1)),
        units_size(executor->arena, needed <= allowed ? executor->bytes : allowed));
}

static bool allocate_on_cpu(struct device_tester *tester)
{
    uint64_t needed_memory = tester->target->needed_memory;
    // Other work shares the host, so half of what is available is left to it.
    bool whole =
        needed_memory <= SAMPLE_CPU_BYTES ||
        needed_memory <= MIN(MOST_CPU_BYTES, sysfs_available_memory(tester->arena, "") / 2);
    // Each shard starts on a new cell.
    uint64_t padded = needed_memory + tester->target->shards.count * sizeof(struct memory_cell);
    uint64_t least = tester->full ? SAMPLE_CPU_BYTES : LEAST_CPU_BYTES;
    executor_allocate(&tester->executor, whole ? MAX(padded, least) : SAMPLE_CPU_BYTES);
    return tester->executor.bytes > 0 ||
           executor_fail(&tester->executor, "busy", "the host is out of memory");
}

bool test_allocation(struct device_tester *tester)
{
    struct executor *executor = &tester->executor;
    uint64_t needed_memory = tester->target->needed_memory;
    message_send_step("allocating memory", 0.05, true);
    if (!(executor->cuda ? allocate_on_gpu(tester) : allocate_on_cpu(tester)))
        return send_executor_error(executor, "allocation");
    if (executor->cuda)
        send_finding(
            (struct finding){"allocation", "passed", (double)executor->bytes, "bytes", NULL});
    else if (executor->bytes < needed_memory)
        send_finding((struct finding){
            "allocation", "unchecked",
            .detail =
                text_format(tester->arena, "only a sample of %s is tested, of the %s asked for",
                            units_size(tester->arena, executor->bytes),
                            units_size(tester->arena, needed_memory))});
    return true;
}

// All is written before any is read, so that two addresses of one cell show. It is read in the
// order written, so that the cache holds only what is read last, and loses that on the way there.
static bool write_and_read(struct executor *executor, struct kernel_args args)
{
    return executor_begin(executor) && executor_sweep(executor, KERNEL_FILL, args) &&
           executor_end(executor) && executor_begin(executor) &&
           executor_sweep(executor, KERNEL_VERIFY, args) && executor_end(executor) &&
           executor_memory_was_right(executor, "memory");
}

static struct fill_pattern background(uint64_t bits)
{
    return (struct fill_pattern){.base = {bits, bits}};
}

static void send_bandwidth(struct device_tester *tester, double seconds)
{
    const struct executor *executor = &tester->executor;
    if (seconds <= 0 || is_shared(tester->target) ||
        executor->bytes < TIMED_CACHES * executor_attribute(executor, CUDA_CACHE_BYTES))
        return;
    // Two transfers on each pin for each tick. An instance has only part of the bus.
    double peak = 2e3 * (double)executor_attribute(executor, CUDA_MEMORY_KILOHERTZ) *
                  (double)executor_attribute(executor, CUDA_MEMORY_BUS_BITS) / 8;
    if (executor_attribute(executor, CUDA_INTEGRATED) ||
        strncmp(tester->target->uuid, "MIG-", 4) == 0)
        peak = 0;
    send_finding(rate_finding(tester->arena, "memory-bandwidth", (double)executor->bytes / seconds,
                              peak, LEAST_OF_PEAK));
}

bool test_memory(struct device_tester *tester)
{
    struct executor *executor = &tester->executor;
    // Between them, the backgrounds set any two bits of a word against each other.
    const struct fill_pattern patterns[] = {
        fill_pattern_scrambled(executor_new_seed(executor)),
        {.base = {0, 8}, .step = {16, 16}}, // each word's own address
        background(0),
        background(0x5555555555555555),
        background(0x3333333333333333),
        background(0x0f0f0f0f0f0f0f0f),
        background(0x00ff00ff00ff00ff),
        background(0x0000ffff0000ffff),
        background(0x00000000ffffffff),
        fill_pattern_scrambled(executor_new_seed(executor)),
    };
    uint32_t count = tester->full ? COUNT_OF(patterns) : 1;
    double fastest = 0;
    for (uint32_t pass = 0; pass < 2 * count; pass++) {
        message_send_step("testing memory", 0.1 + 0.7 * pass / (2 * count), false);
        struct kernel_args args = {.pattern = patterns[pass / 2], .downwards = pass % 2};
        if (args.downwards)
            args.pattern = fill_pattern_complement(args.pattern);
        if (!write_and_read(executor, args))
            return send_executor_error(executor, "memory");
        // Only the passes that every level makes are timed, so that all figures compare.
        if (pass < 2)
            fastest = pass == 0 ? executor->seconds : MIN(fastest, executor->seconds);
    }

    bool cached = executor->bytes < PAST_CACHES * executor_attribute(executor, CUDA_CACHE_BYTES);
    const char *detail = text_format(
        tester->arena, "%u pattern%s and complement%s%s", count, text_plural(count),
        text_plural(count), cached ? "; the part held is too small to get past the cache" : "");
    send_finding((struct finding){"memory", "passed", (double)executor->bytes, "bytes", detail});
    send_bandwidth(tester, fastest);
    return true;
}

// Lays the shards one after another over the chunks, as far as those go, and counts the bytes.
static bool sweep_shards(struct device_tester *tester, enum kernel kernel, uint64_t seed,
                         uint64_t *bytes)
{
    struct executor *executor = &tester->executor;
    struct cells room = {0};
    size_t next_chunk = 0;
    *bytes = 0;
    LIST_EACH (shard, &tester->target->shards) {
        uint64_t size = shard->elements * shard->element_size;
        uint64_t cells = (size + sizeof(struct memory_cell) - 1) / sizeof(struct memory_cell);
        struct kernel_args args = {.seed = seed++, .shard = *shard};
        while (args.first_cell < cells &&
               (!cells_empty(room) || next_chunk < executor->chunks.count)) {
            if (cells_empty(room))
                room = executor->chunks.items[next_chunk++];
            args.memory = cells_first(room, MIN(room.size, cells - args.first_cell));
            if (!executor_launch(executor, kernel, args, 0))
                return false;
            room = cells_from(room, args.memory.size);
            args.first_cell += args.memory.size;
        }
        *bytes += MIN(size, args.first_cell * sizeof(struct memory_cell));
    }
    return true;
}

bool test_tensors(struct device_tester *tester)
{
    struct executor *executor = &tester->executor;
    if (tester->target->shards.count == 0)
        return true;
    uint64_t seed = executor_new_seed(executor), bytes = 0;
    const enum kernel kernels[] = {KERNEL_FILL_SHARD, KERNEL_VERIFY_SHARD};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        message_send_step("testing tensor shards", 0.8, false);
        if (!executor_begin(executor) || !sweep_shards(tester, kernels[i], seed, &bytes) ||
            !executor_end(executor) || !executor_memory_was_right(executor, "a tensor's shard"))
            return send_executor_error(executor, "tensors");
    }
    send_finding((struct finding){"tensors", "passed", (double)bytes, "bytes", NULL});
    return true;
}

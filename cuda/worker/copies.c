// Copies, and the test of those to and from the host. Each is of a new pattern, verified where it
// lands.
#include "cuda/kernels/patterns.h"
#include "cuda/message.h"
#include "cuda/worker/device_tester.h"

#define MOST_HOST_COPY (32ULL << 20)

enum { REPEATS = 3, LOAD_REPEATS = 16 };

// The first cells of an executor's memory, with a new pattern to put there.
static struct kernel_args args_with_new_pattern(struct executor *executor, uint64_t cells)
{
    return (struct kernel_args){.memory = cells_first(executor->chunks.items[0], cells),
                                .pattern = fill_pattern_scrambled(executor_new_seed(executor))};
}

static struct kernel_args args_for(struct kernel_args args, const struct executor *to)
{
    args.memory = cells_first(to->chunks.items[0], args.memory.size);
    return args;
}

// An error is moved to the GPU's executor, where the caller looks for it.
static bool verified(struct executor *gpu, struct executor *to, struct kernel_args args,
                     const char *what)
{
    if (executor_run(to, KERNEL_VERIFY, args_for(args, to), what))
        return true;
    gpu->error = to->error;
    return false;
}

static bool queue_copy(struct executor *gpu, const struct executor *from, const struct executor *to,
                       uint64_t bytes)
{
    void *source = from->chunks.items[0].data, *destination = to->chunks.items[0].data;
    const struct cuda *cuda = gpu->cuda;
    unsigned code = !from->cuda ? cuda->upload(address_of(destination), source, bytes, NULL)
                    : !to->cuda ? cuda->download(destination, address_of(source), bytes, NULL)
                                : cuda->copy(address_of(destination), to->context,
                                             address_of(source), from->context, bytes, NULL);
    return executor_call(gpu, code, "copying");
}

bool copy_and_verify(struct executor *gpu, struct executor *from, struct executor *to,
                     const char *what, double *rate)
{
    uint64_t cells = MIN(from->chunks.items[0].size, to->chunks.items[0].size);
    *rate = 0;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        struct kernel_args args = args_with_new_pattern(from, cells);
        uint64_t bytes = cells_size_bytes(args.memory);
        if (!executor_run(from, KERNEL_FILL, args, what) || !executor_begin(gpu) ||
            !queue_copy(gpu, from, to, bytes) || !executor_end(gpu))
            return false;
        if (gpu->seconds > 0)
            *rate = MAX(*rate, (double)bytes / gpu->seconds);
        if (!verified(gpu, to, args, what))
            return false;
    }
    return true;
}

static bool test_host_copy(struct device_tester *tester, struct executor *from, struct executor *to)
{
    const char *test = to->cuda ? "copy-from-host" : "copy-to-host";
    const char *what = to->cuda ? "a copy from the host" : "a copy to the host";
    double rate = 0;
    if (!copy_and_verify(&tester->executor, from, to, what, &rate))
        return send_executor_error(&tester->executor, test);
    send_finding(rate_finding(tester->arena, test, is_shared(tester->target) ? 0 : rate, 0, 0));
    return true;
}

// An idle GPU narrows its PCIe link, and is never throttled.
static bool read_health_under_load(struct device_tester *tester, const struct executor *host)
{
    struct executor *executor = &tester->executor;
    bool queued = executor_begin(executor);
    for (int repeat = 0; repeat < LOAD_REPEATS && queued; repeat++)
        queued = queue_copy(executor, host, executor, host->bytes);
    if (queued)
        health_under_load(tester);
    return (queued && executor_end(executor)) || send_executor_error(executor, "copy-from-host");
}

bool test_host_copies(struct device_tester *tester)
{
    struct executor *executor = &tester->executor, host;
    message_send_step("copying to and from the host", 0.9, false);
    uint64_t cells =
        MIN((executor->chunks.items[0].size + 3) / 4, MOST_HOST_COPY / sizeof(struct memory_cell));
    executor_open_cpu(tester->arena, &host);
    host.bytes = cells * sizeof(struct memory_cell);
    void *pinned = NULL;
    if (!executor_call(executor, executor->cuda->allocate_pinned(&pinned, host.bytes),
                       "pinning host memory")) {
        // The host's limits say nothing of the GPU.
        if (text_equal(executor->error.result, "failed"))
            return send_executor_error(executor, "copy-from-host");
        send_finding(
            (struct finding){"copy-from-host", "unchecked", .detail = executor->error.text});
        return true;
    }
    LIST_ADD(tester->arena, &host.chunks, cells_of(pinned, cells));
    return test_host_copy(tester, &host, executor) && test_host_copy(tester, executor, &host) &&
           read_health_under_load(tester, &host);
}

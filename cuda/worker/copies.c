// Copies to and from the host, and between GPUs. Each is of a new pattern, verified where it lands.
#include "cuda/kernels/patterns.h"
#include "cuda/message.h"
#include "cuda/worker/tests.h"
#include "cuda/worker/worker.h"

#define MOST_HOST_COPY (32ULL << 20)
#define LEAST_OF_NVLINK_PEAK 0.5

enum { REPEATS = 3, LOAD_REPEATS = 16, PEER_COPY_CACHES = 2 };

// The first cells of a rig's memory, with a new pattern to put there.
static struct kernel_task new_task(struct rig *rig, uint64_t cells)
{
    return (struct kernel_task){.memory = cells_first(rig->chunks.items[0], cells),
                                .pattern = pattern_scrambled(rig_new_seed(rig))};
}

static struct kernel_task moved(struct kernel_task task, const struct rig *to)
{
    task.memory = cells_first(to->chunks.items[0], task.memory.size);
    return task;
}

// The GPU's rig speaks for both.
static bool verified(struct rig *gpu, struct rig *to, struct kernel_task task, const char *what)
{
    if (rig_run(to, KERNEL_VERIFY, moved(task, to), what))
        return true;
    gpu->trouble = to->trouble;
    return false;
}

static bool queue_copy(struct rig *gpu, const struct rig *from, const struct rig *to,
                       uint64_t bytes)
{
    void *source = from->chunks.items[0].data, *destination = to->chunks.items[0].data;
    const struct cuda *cuda = gpu->cuda;
    unsigned code = !from->cuda ? cuda->upload(address_of(destination), source, bytes, NULL)
                    : !to->cuda ? cuda->download(destination, address_of(source), bytes, NULL)
                                : cuda->copy(address_of(destination), to->context,
                                             address_of(source), from->context, bytes, NULL);
    return rig_call(gpu, code, "copying");
}

// `gpu` is the end that makes the copy. Gives the best rate.
static bool copy_and_verify(struct rig *gpu, struct rig *from, struct rig *to, const char *what,
                            double *rate)
{
    uint64_t cells = MIN(from->chunks.items[0].size, to->chunks.items[0].size);
    *rate = 0;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        struct kernel_task task = new_task(from, cells);
        uint64_t bytes = cells_size_bytes(task.memory);
        if (!rig_run(from, KERNEL_FILL, task, what) || !rig_begin(gpu) ||
            !queue_copy(gpu, from, to, bytes) || !rig_end(gpu))
            return false;
        if (gpu->seconds > 0)
            *rate = MAX(*rate, (double)bytes / gpu->seconds);
        if (!verified(gpu, to, task, what))
            return false;
    }
    return true;
}

static bool test_host_copy(struct trial *trial, struct rig *from, struct rig *to)
{
    const char *test = to->cuda ? "copy-from-host" : "copy-to-host";
    const char *what = to->cuda ? "a copy from the host" : "a copy to the host";
    double rate = 0;
    if (!copy_and_verify(&trial->rig, from, to, what, &rate))
        return send_trouble(&trial->rig, test);
    send_finding(rate_finding(trial->arena, test, is_shared(trial->target) ? 0 : rate, 0, 0));
    return true;
}

// An idle GPU narrows its PCIe link, and is never throttled.
static bool look_under_load(struct trial *trial, const struct rig *host)
{
    struct rig *rig = &trial->rig;
    bool queued = rig_begin(rig);
    for (int repeat = 0; repeat < LOAD_REPEATS && queued; repeat++)
        queued = queue_copy(rig, host, rig, host->bytes);
    if (queued)
        health_under_load(trial);
    return (queued && rig_end(rig)) || send_trouble(rig, "copy-from-host");
}

bool test_host_copies(struct trial *trial)
{
    struct rig *rig = &trial->rig, host;
    message_send_step("copying to and from the host", 0.9, false);
    uint64_t cells = MIN((rig->chunks.items[0].size + 3) / 4, MOST_HOST_COPY / sizeof(struct cell));
    rig_open_cpu(trial->arena, &host);
    host.bytes = cells * sizeof(struct cell);
    void *pinned = NULL;
    if (!rig_call(rig, rig->cuda->allocate_pinned(&pinned, host.bytes), "pinning host memory")) {
        // The host's limits say nothing of the GPU.
        if (text_equal(rig->trouble.result, "failed"))
            return send_trouble(rig, "copy-from-host");
        send_finding((struct finding){"copy-from-host", "unchecked", .detail = rig->trouble.text});
        return true;
    }
    LIST_ADD(trial->arena, &host.chunks, cells_of(pinned, cells));
    return test_host_copy(trial, &host, rig) && test_host_copy(trial, rig, &host) &&
           look_under_load(trial, &host);
}

static bool open_for_pairs(struct arena *arena, struct rig *rig, struct cuda *cuda,
                           const struct target *target)
{
    if (rig->arena)
        return true;
    message_send_step("starting CUDA", 0, true);
    if (!rig_find_gpu(arena, rig, cuda, target->uuid))
        return false;
    message_send_step("opening the GPUs", 0.01, true);
    uint64_t allowed = 0;
    return rig_open_gpu(rig) && memory_allowed(rig, target, &allowed) &&
           rig_allocate(rig,
                        MIN(allowed, PEER_COPY_CACHES * rig_attribute(rig, CUDA_CACHE_BYTES))) &&
           (rig->bytes > 0 || rig_fail(rig, "busy", "out of memory"));
}

// Where the GPUs cannot reach each other, the driver copies by way of the host.
static void connect_peer(const struct rig *from, const struct rig *to, bool connected)
{
    const struct cuda *cuda = from->cuda;
    int possible = 0;
    if (cuda->can_reach_peer(&possible, from->device, to->device) != 0 || !possible ||
        cuda->use_context(from->context) != 0)
        return;
    if (connected)
        cuda->enable_peer(to->context, 0);
    else
        cuda->disable_peer(to->context);
}

// Of one NVLink, each way. Those of the A40, RTX A6000 and RTX 3090 are narrower than the rest.
static double lane_rate(const struct rig *rig)
{
    return rig_attribute(rig, CUDA_MAJOR) == 8 && rig_attribute(rig, CUDA_MINOR) == 6 ? 14e9 : 25e9;
}

static const char *copy_name(struct arena *arena, const struct target *from,
                             const struct target *to)
{
    return text_format(arena, "a copy from GPU %d to GPU %d", from->physical, to->physical);
}

// Sends the findings of `a` and then of `b`, each as the source.
static bool test_pair(struct arena *arena, const struct host_work *work, struct neighbours pair,
                      struct rig *rigs, struct cuda *cuda)
{
    const char *test = pair.lanes ? "nvlink-copy" : "peer-copy";
    const struct target *ends[] = {&work->targets.items[pair.a], &work->targets.items[pair.b]};
    struct rig *own[] = {&rigs[pair.a], &rigs[pair.b]};
    for (int end = 0; end < 2; end++)
        if (!open_for_pairs(arena, own[end], cuda, ends[end]))
            return send_trouble(own[end], test);

    message_send_step("copying between GPUs", 0.5, false);
    connect_peer(own[0], own[1], true);
    connect_peer(own[1], own[0], true);
    for (int end = 0; end < 2; end++) {
        const char *what = copy_name(arena, ends[end], ends[!end]);
        double rate = 0;
        if (!copy_and_verify(own[end], own[end], own[!end], what, &rate))
            return send_trouble(own[end], test);
        struct finding finding =
            rate_finding(arena, test, is_shared(ends[0]) || is_shared(ends[1]) ? 0 : rate,
                         pair.lanes * lane_rate(own[end]), LEAST_OF_NVLINK_PEAK);
        finding.detail =
            text_format(arena, "to GPU %d%s%s", ends[!end]->physical, finding.detail ? ": " : "",
                        finding.detail ? finding.detail : "");
        send_finding(finding);
    }
    // A GPU may have only eight peers at a time.
    connect_peer(own[0], own[1], false);
    connect_peer(own[1], own[0], false);
    return true;
}

void worker_test_pairs(struct arena *arena, const struct host_work *work)
{
    struct cuda cuda = {0};
    struct rig *rigs = NEW_ARRAY(arena, struct rig, work->targets.count);
    LIST_EACH (pair, &work->pairs)
        if (!test_pair(arena, work, *pair, rigs, &cuda))
            return;
    // Without persistence mode the driver now shuts down every GPU, one after another.
    message_send_step("closing the GPUs", 1, true);
}

// Copies between GPUs.
#include "cuda/message.h"
#include "cuda/worker/device_tester.h"
#include "cuda/worker/worker.h"

#define LEAST_OF_NVLINK_PEAK 0.5

enum { PEER_COPY_CACHES = 2 };

// A GPU that is open for copies with others.
struct peer_gpu {
    const struct check_target *target;
    struct executor executor;
    nvml_device handle;
    struct nvlink_errors errors_before;
};

struct peer_tester {
    struct arena *arena;
    const struct check_spec *spec;
    struct cuda cuda;
    struct nvml nvml;
    bool has_nvml;
    struct peer_gpu *of_target;
};

static bool open_peer(struct peer_tester *tester, uint32_t target)
{
    struct peer_gpu *peer = &tester->of_target[target];
    struct executor *executor = &peer->executor;
    if (peer->target)
        return true;
    peer->target = &tester->spec->targets.items[target];
    message_send_step("starting CUDA", 0, true);
    if (!executor_find_gpu(tester->arena, executor, &tester->cuda, peer->target->uuid))
        return false;
    message_send_step("opening the GPUs", 0.01, true);
    if (tester->has_nvml &&
        NVML(&tester->nvml, device, peer->target->nvml_index, &peer->handle) == 0)
        peer->errors_before = nvlink_count_errors(&tester->nvml, peer->handle);
    uint64_t allowed = 0;
    return executor_open_gpu(executor, false) && memory_allowed(executor, peer->target, &allowed) &&
           executor_allocate(
               executor,
               MIN(allowed, PEER_COPY_CACHES * executor_attribute(executor, CUDA_CACHE_BYTES))) &&
           (executor->bytes > 0 || executor_fail(executor, "busy", "out of memory"));
}

// Without peer access, the driver copies by way of the host.
static bool set_peer_access(const struct executor *from, const struct executor *to, bool wanted)
{
    const struct cuda *cuda = from->cuda;
    int possible = 0;
    return cuda->can_reach_peer(&possible, from->device, to->device) == 0 && possible &&
           cuda->use_context(from->context) == 0 &&
           (wanted ? cuda->enable_peer(to->context, 0) : cuda->disable_peer(to->context)) == 0;
}

static void send_pair(size_t number, bool direct)
{
    message_send(json_pack("{si sb}", "pair", (int)number, "direct", direct));
}

static void send_finding_of(uint32_t target, struct finding finding)
{
    json_t *message = message_of_finding(finding);
    json_object_set_new(message, "target", json_integer(target));
    message_send(message);
}

static bool copy_one_way(struct arena *arena, struct gpu_pair pair, struct peer_gpu *from,
                         struct peer_gpu *to, struct finding *finding)
{
    const char *what = text_format(arena, "a copy from GPU %d to GPU %d", from->target->physical,
                                   to->target->physical);
    double rate = 0;
    if (!copy_and_verify(&from->executor, &from->executor, &to->executor, what, &rate))
        return send_executor_error(&from->executor, gpu_pair_test(pair));
    *finding = rate_finding(arena, gpu_pair_test(pair),
                            is_shared(from->target) || is_shared(to->target) ? 0 : rate,
                            1e6 * pair.lanes * pair.lane_speed, LEAST_OF_NVLINK_PEAK);
    finding->detail =
        text_format(arena, "to GPU %d%s%s", to->target->physical, finding->detail ? ": " : "",
                    finding->detail ? finding->detail : "");
    return true;
}

static bool test_pair(struct peer_tester *tester, size_t number)
{
    struct gpu_pair pair = tester->spec->pairs.items[number];
    struct peer_gpu *a = &tester->of_target[pair.a], *b = &tester->of_target[pair.b];
    send_pair(number, false);
    if (!open_peer(tester, pair.a))
        return send_executor_error(&a->executor, gpu_pair_test(pair));
    if (!open_peer(tester, pair.b))
        return send_executor_error(&b->executor, gpu_pair_test(pair));

    message_send_step("copying between GPUs", FRACTION_COPYING, false);
    bool wanted = pair.lanes || !tester->spec->pcie_is_staged;
    bool forwards = wanted && set_peer_access(&a->executor, &b->executor, true);
    bool backwards = wanted && set_peer_access(&b->executor, &a->executor, true);
    send_pair(number, forwards || backwards);
    struct finding there, back;
    if (!copy_one_way(tester->arena, pair, a, b, &there) ||
        !copy_one_way(tester->arena, pair, b, a, &back))
        return false;
    // A GPU may have only eight peers at a time.
    if (forwards)
        set_peer_access(&a->executor, &b->executor, false);
    if (backwards)
        set_peer_access(&b->executor, &a->executor, false);
    send_finding_of(pair.a, there);
    send_finding_of(pair.b, back);
    return true;
}

// Each GPU's own test has given its counts, but put nothing on its NVLinks.
static void send_new_nvlink_errors(const struct peer_tester *tester)
{
    for (uint32_t i = 0; i < tester->spec->targets.count; i++) {
        const struct peer_gpu *peer = &tester->of_target[i];
        if (!peer->errors_before.known)
            continue;
        struct finding finding = nvlink_judge_errors(
            tester->arena, peer->errors_before, nvlink_count_errors(&tester->nvml, peer->handle));
        if (!text_equal(finding.result, "passed"))
            send_finding_of(i, finding);
    }
}

void worker_test_pairs(struct arena *arena, const struct check_spec *spec)
{
    struct peer_tester tester = {
        arena, spec, .of_target = NEW_ARRAY(arena, struct peer_gpu, spec->targets.count)};
    LIST_EACH (pair, &spec->pairs)
        tester.has_nvml |= pair->lanes > 0;
    tester.has_nvml = tester.has_nvml && nvml_start(&tester.nvml, &(struct error){.arena = arena});
    size_t done = 0;
    while (done < spec->pairs.count && test_pair(&tester, done))
        done++;
    if (done == spec->pairs.count)
        send_pair(done, false);
    send_new_nvlink_errors(&tester);
    // Without persistence mode the driver now shuts down every GPU, one after another.
    message_send_step("closing the GPUs", 1, true);
}

// From a plan to what each host must check.
#include <stdlib.h>

#include "workflow/check/parts.h"

// A CPU may have any number of ranks, so only their first shards are tested.
#define MOST_SHARDS 4096

struct drafting {
    struct arena *arena;
    const struct plan *plan;
    const struct check_options *options;
    struct host_work **works;
};

static const char *variable_of(const struct job *job, const char *name)
{
    LIST_EACH (pair, &job->env)
        if (text_equal(pair->key, name) && pair->value)
            return pair->value;
    return getenv(name);
}

// Whether its user has told NCCL to do without peer access over PCIe, which is then not tried.
static bool avoids_pcie_peers(const struct job *job)
{
    const char *level = variable_of(job, "NCCL_P2P_LEVEL");
    return text_equal(variable_of(job, "NCCL_P2P_DISABLE"), "1") || text_equal(level, "NVL") ||
           text_equal(level, "LOC");
}

static uint32_t target_index(const struct host_work *work, int32_t physical)
{
    uint32_t index = 0;
    while (index < work->targets.count && work->targets.items[index].physical != physical)
        index++;
    return index;
}

static struct target *target_of(struct drafting *drafting, struct device device)
{
    const struct cluster *cluster = drafting->plan->cluster;
    const struct check_options *options = drafting->options;
    struct host_work *work = drafting->works[device.host];
    if (!work) {
        work = drafting->works[device.host] = NEW(drafting->arena, struct host_work);
        work->host = cluster->hosts.items[device.host].name;
        work->full = options->level == CHECK_FULL;
        work->in_use = options->in_use || options->running;
        work->running = options->running;
        work->processes_are_known = options->machine && device.host == cluster->local_host;
        work->pcie_is_staged = true;
        work->lists_ports = options->lists_ports;
    }
    uint32_t index = target_index(work, device.physical);
    if (index == work->targets.count) {
        struct gpu gpu = device.physical == NO_GPU ? GPU_UNKNOWN : *cluster_gpu(cluster, device);
        LIST_ADD(drafting->arena, &work->targets,
                 (struct target){device.physical, gpu.uuid, gpu.model, .size = gpu.memory});
    }
    return &work->targets.items[index];
}

static uint64_t saturating_sum(uint64_t a, uint64_t b)
{
    return MIN(MIN(a, INT64_MAX) + MIN(b, INT64_MAX), INT64_MAX);
}

static void add_shards(struct arena *arena, struct target *target, const struct job *job,
                       uint32_t rank)
{
    const struct mesh *mesh = &job->meshes.items[0];
    if (job->tensors.count == 0 || target->shards.count == MOST_SHARDS)
        return;
    uint32_t position = mesh_position(mesh, rank);
    for (size_t i = 0; i < job->tensors.count && position != NOT_IN_MESH; i++) {
        const struct tensor *tensor = &job->tensors.items[i];
        struct shard shard = tensor_shard(tensor, mesh, position);
        if (shard.bytes > 0 && target->shards.count < MOST_SHARDS)
            LIST_ADD(arena, &target->shards,
                     (struct shard_view){shard.layout, shard.offset,
                                         shard.bytes / tensor->element_size, tensor->element_size});
    }
}

static void add_rank(struct drafting *drafting, uint32_t j, uint32_t rank, struct device device)
{
    const struct plan *plan = drafting->plan;
    const struct job *job = &plan->request->jobs.items[j];
    struct target *target = target_of(drafting, device);
    add_shards(drafting->arena, target, job, rank);
    if (device.physical == NO_GPU) {
        target->asked = saturating_sum(target->asked, job->memory + job->shard_memory);
        return;
    }
    struct gpu_amount lease = plan_gpu_amount(plan, j, rank, cluster_gpu(plan->cluster, device));
    target->share += lease.share;
    target->claimed = saturating_sum(target->claimed, lease.memory);
    // A share's fraction of the memory is only bookkeeping. With no size, a GPU has none to give.
    struct gpu sizeless = GPU_UNKNOWN;
    target->asked = saturating_sum(target->asked, plan_gpu_amount(plan, j, rank, &sizeless).memory);
}

static void add_pair(struct arena *arena, struct host_work *work, uint32_t a, uint32_t b)
{
    if (work->targets.items[a].done && work->targets.items[b].done)
        return;
    LIST_EACH (pair, &work->pairs)
        if (pair->a == MIN(a, b) && pair->b == MAX(a, b))
            return;
    LIST_ADD(arena, &work->pairs, (struct neighbours){.a = MIN(a, b), .b = MAX(a, b)});
}

static void add_rings(struct drafting *drafting, const struct device *devices,
                      struct mesh_groups groups)
{
    for (uint32_t group = 0; group < groups.count && groups.length > 1; group++) {
        for (uint32_t member = 0; member < groups.length; member++) {
            struct device a = devices[mesh_group_rank(&groups, group, member)];
            struct device b =
                devices[mesh_group_rank(&groups, group, (member + 1) % groups.length)];
            struct host_work *work = drafting->works[a.host];
            if (work && a.host == b.host && a.physical != b.physical)
                add_pair(drafting->arena, work, target_index(work, a.physical),
                         target_index(work, b.physical));
        }
    }
}

static void add_neighbours(struct drafting *drafting)
{
    const struct request *request = drafting->plan->request;
    for (uint32_t j = 0; j < request->jobs.count; j++) {
        const struct job *job = &request->jobs.items[j];
        const struct device *devices = drafting->plan->jobs[j].devices;
        for (uint32_t replica = 0; replica < job->replicas; replica++, devices += job->ranks)
            LIST_EACH (mesh, &job->meshes)
                for (uint32_t axis = 0; axis < mesh->axis_count; axis++)
                    add_rings(drafting, devices, mesh_groups(mesh, axis));
    }
}

static void add_every_pair(struct arena *arena, struct host_work *work)
{
    const struct target *targets = work->targets.items;
    for (uint32_t a = 0; a < work->targets.count; a++)
        for (uint32_t b = a + 1; b < work->targets.count; b++)
            if (!targets[a].done || !targets[b].done)
                LIST_ADD(arena, &work->pairs, (struct neighbours){.a = a, .b = b});
}

static void mark_done(struct drafting *drafting, const struct device_checks *done)
{
    const struct cluster *cluster = drafting->plan->cluster;
    for (size_t i = 0; done && i < done->count; i++) {
        if (done->items[i].verdict == VERDICT_HOST)
            continue;
        struct device device = cluster_find_device(cluster, done->items[i].device);
        struct host_work *work = device.host == NO_HOST ? NULL : drafting->works[device.host];
        uint32_t index = work ? target_index(work, device.physical) : 0;
        if (work && index < work->targets.count) {
            work->targets.items[index].done = true;
            work->targets.items[index].passed = done->items[i].verdict == VERDICT_PASSED;
            work->targets.items[index].has_copied =
                check_find(&done->items[i], "nvlink-copy", "passed") ||
                check_find(&done->items[i], "peer-copy", "passed");
            work->targets.items[index].shards.count = 0;
        }
    }
    for (size_t host = 0; host < cluster->hosts.count; host++) {
        bool any = false;
        if (drafting->works[host])
            LIST_EACH (target, &drafting->works[host]->targets)
                any |= !target->done;
        if (!any)
            drafting->works[host] = NULL;
    }
}

struct host_work **plan_work(struct arena *arena, const struct plan *plan,
                             const struct check_options *options, uint32_t host)
{
    size_t hosts = plan->cluster->hosts.count;
    struct drafting drafting = {arena, plan, options, NEW_ARRAY(arena, struct host_work *, hosts)};
    bool spans_hosts = false;
    for (uint32_t j = 0; j < plan->request->jobs.count; j++) {
        const struct job *job = &plan->request->jobs.items[j];
        const struct device *devices = plan->jobs[j].devices;
        bool staged = avoids_pcie_peers(job);
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++) {
            spans_hosts |= devices[i].host != devices[i - i % job->ranks].host;
            if (host != NO_HOST && devices[i].host != host)
                continue;
            add_rank(&drafting, j, i % job->ranks, devices[i]);
            drafting.works[devices[i].host]->pcie_is_staged &=
                staged || devices[i].physical == NO_GPU;
        }
    }
    for (size_t i = 0; i < hosts; i++)
        if (drafting.works[i])
            drafting.works[i]->spans_hosts = spans_hosts;
    mark_done(&drafting, options->done);
    if (options->level == CHECK_QUICK)
        add_neighbours(&drafting);
    for (size_t i = 0; i < hosts && options->level == CHECK_FULL; i++)
        if (drafting.works[i])
            add_every_pair(arena, drafting.works[i]);
    return drafting.works;
}

struct check_orders check_orders(struct arena *arena, const struct plan *plan,
                                 const struct check_options *options)
{
    struct host_work **works = plan_work(arena, plan, options, NO_HOST);
    struct check_orders orders = {0};
    for (uint32_t host = 0; host < plan->cluster->hosts.count; host++)
        if (works[host])
            LIST_ADD(arena, &orders,
                     (struct check_order){host, work_text(arena, works[host]), works[host]});
    return orders;
}

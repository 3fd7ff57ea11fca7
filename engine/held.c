#include "engine/held.h"

// A reservation overlaps the placement that it will replace, so amounts may sum past the GPU.
static void take(struct usage *usage, struct device device, struct gpu_amount amount,
                 int64_t holder)
{
    uint64_t memory = cluster_gpu(usage->cluster, device)->memory;
    // A share counts as that fraction of the memory, which its own cluster file may not have
    // stated.
    if (!amount.memory && amount.share < WHOLE_GPU)
        amount.memory = (uint64_t)((unsigned __int128)memory * amount.share / WHOLE_GPU);
    struct gpu_use use = usage_gpu(usage, device.host, device.physical);
    amount.share = MIN(amount.share, WHOLE_GPU - MIN(use.share, WHOLE_GPU));
    if (memory)
        amount.memory = MIN(amount.memory, memory - MIN(use.memory, memory));
    usage_take_gpu(usage, device, amount, holder);
}

// The cluster may show as MIG instances a GPU that was held whole, or the other way round. Either
// way nothing can be said of what is left, so all of it is taken.
static void take_described_otherwise(struct usage *usage, const char *host,
                                     const struct held_gpu *held, int64_t holder)
{
    bool is_instance = held->parent != NO_GPU;
    struct device_ref whole = {host, is_instance ? held->parent_uuid : held->uuid,
                               is_instance ? held->parent : held->physical};
    struct device device = cluster_find_device(usage->cluster, whole);
    if (device.host == NO_HOST)
        return;
    const struct gpu_set *set = cluster_kind(usage->cluster, device.host)->gpus;
    if (is_instance && set->gpus[device.physical].partitioned)
        return; // it shows only the other instances
    for (int16_t i = 0; i < (int16_t)set->count; i++)
        if (i == device.physical || set->gpus[i].mig_parent == device.physical)
            take(usage, (struct device){device.host, i, 0}, (struct gpu_amount){WHOLE_GPU, 0},
                 holder);
}

uint32_t held_host_find(const struct held_host *held, const struct cluster *cluster)
{
    if (held->whereabouts == HOST_HERE && cluster->local_host != NO_HOST)
        return cluster->local_host;
    uint32_t host = held->in_other_cluster ? NO_HOST : cluster_match_host(cluster, held->name);
    return held->whereabouts == HOST_NOT_HERE && host == cluster->local_host ? NO_HOST : host;
}

uint32_t held_host_place(const struct held_host *held, const struct cluster *cluster)
{
    for (const struct held_gpu *gpu = held->gpus; gpu < held->gpus + held->gpu_count; gpu++) {
        uint32_t host =
            gpu->uuid
                ? cluster_find_device(cluster, (struct device_ref){"", gpu->uuid, MAX_GPUS}).host
                : NO_HOST;
        if (host != NO_HOST)
            return host;
    }
    return held_host_find(held, cluster);
}

bool held_host_is_in(const struct held_host *held, const struct cluster *cluster)
{
    uint32_t host = held_host_find(held, cluster);
    const char *name = host == NO_HOST ? "" : cluster->hosts.items[host].name;
    bool has_uuids = false;
    for (const struct held_gpu *gpu = held->gpus; gpu < held->gpus + held->gpu_count; gpu++) {
        struct device_ref ref = {name, gpu->uuid, gpu->physical};
        if (cluster_find_device(cluster, ref).host != NO_HOST)
            return true;
        has_uuids |= gpu->uuid != NULL;
    }
    // It has none of these GPUs. Where both sides have UUIDs, that makes it another host.
    const struct gpu_set *set = host == NO_HOST ? NULL : cluster_kind(cluster, host)->gpus;
    return set &&
           (held->whereabouts == HOST_HERE || !has_uuids || !set->count || !set->gpus[0].uuid);
}

void held_host_add_to_usage(const struct held_host *held, struct usage *usage, int64_t holder)
{
    const struct cluster *cluster = usage->cluster;
    uint32_t named = held_host_find(held, cluster), host = named;
    const char *name = named == NO_HOST ? "" : cluster->hosts.items[named].name;
    for (const struct held_gpu *gpu = held->gpus; gpu < held->gpus + held->gpu_count; gpu++) {
        // Without a UUID, cluster_find_device would look the same host up again for each GPU.
        struct device device = {named, (int16_t)gpu->physical, 0};
        if (gpu->uuid)
            device =
                cluster_find_device(cluster, (struct device_ref){name, gpu->uuid, gpu->physical});
        else if (named != NO_HOST &&
                 gpu->physical >= (int32_t)cluster_kind(cluster, named)->gpus->count)
            device.host = NO_HOST;

        const struct gpu *found = device.host == NO_HOST ? NULL : cluster_gpu(cluster, device);
        if (found && !found->partitioned &&
            (gpu->parent == NO_GPU || found->uuid || found->mig_parent != NO_GPU))
            take(usage, device, gpu->amount, holder);
        else
            take_described_otherwise(usage, name, gpu, holder);
        if (host == NO_HOST)
            host = device.host; // it goes by another name here
    }
    if (host != NO_HOST && (held->amount.cpus || held->amount.memory))
        usage_take_host(usage, host, held->amount, holder);
}

#include "workflow/holds/local_gpus.h"

#include <string.h>

static bool is_identifiable(const struct gpu_set *described, const struct gpu_set *real)
{
    if (described->count > real->count)
        return false;
    for (uint32_t i = 0; i < described->count; i++) {
        const struct gpu *gpu = &described->gpus[i];
        if (gpu->uuid || !real->gpus[i].uuid || gpu->mig_parent != real->gpus[i].mig_parent ||
            !gpu_model_could_be(gpu->model, real->gpus[i].model))
            return false;
    }
    return true;
}

bool local_gpus_identify(struct arena *arena, struct cluster *cluster,
                         const struct machine *machine)
{
    uint32_t host = cluster->local_host;
    struct host_kind kind = *cluster_kind(cluster, host);
    if (!is_identifiable(kind.gpus, machine->kind.gpus))
        return false;

    struct gpu_set *set = COPY_ARRAY(arena, kind.gpus, 1);
    set->gpus = COPY_ARRAY(arena, set->gpus, set->count);
    for (uint32_t i = 0; i < set->count; i++) {
        const char *uuid = set->gpus[i].uuid = machine->kind.gpus->gpus[i].uuid;
        map_add(arena, &cluster->uuids, uuid, strlen(uuid), host * MAX_GPUS + i);
    }
    kind.gpus = set;
    cluster->hosts.items[host].kind = cluster_add_kind(arena, cluster, kind);
    return true;
}

bool local_gpus_match(const struct cluster *cluster, const struct machine *machine,
                      struct error *error)
{
    const struct host_kind *described = cluster_kind(cluster, cluster->local_host);
    uint32_t present = machine->kind.gpus->count, claimed = described->gpus->count;
    bool lacks = false;
    for (uint32_t i = 0; i < described->visible.count; i++) {
        uint8_t physical = described->visible.physical[i];
        lacks |= physical >= present && !described->gpus->gpus[physical].uuid;
    }
    if (!lacks)
        return true;
    error_fail(error, STATUS_CHECK_FAILED, "the cluster gives %s %u GPU%s, but this machine has %s",
               cluster->hosts.items[cluster->local_host].name, claimed, text_plural(claimed),
               present ? text_format(error->arena, "%u", present) : "none");
    return error_help(error, "`dpengine import local` describes this machine as it is; to plan "
                             "for another, give the host its own name or add --dry-run");
}

// The cluster's name for one of the machine's GPUs; its host is NO_HOST if it has none.
static struct device described_as(const struct cluster *cluster, const struct machine *machine,
                                  uint32_t physical)
{
    struct device_ref ref = {cluster->hosts.items[cluster->local_host].name,
                             machine->kind.gpus->gpus[physical].uuid, (int32_t)physical};
    return cluster_find_device(cluster, ref);
}

static bool is_held(const struct usage *usage, struct device device)
{
    return usage && usage_gpu(usage, device.host, device.physical).share;
}

static bool may_belong_to(const struct gpu_process *process, const char *user)
{
    return !process->user || text_equal(process->user, user);
}

bool local_gpus_in_use(const struct usage *held, const struct machine *machine, const char *user)
{
    for (uint32_t i = 0; i < machine->kind.gpus->count; i++) {
        struct device device = described_as(held->cluster, machine, i);
        LIST_EACH (process, &machine->states[i].processes)
            if (device.host != NO_HOST && is_held(held, device) && may_belong_to(process, user))
                return true;
    }
    return false;
}

// NULL if nothing stands in the way.
static const char *obstacle(const struct usage *usage, const struct machine *machine,
                            uint32_t physical, const struct usage *own, const char *user)
{
    struct device device = described_as(usage->cluster, machine, physical);
    const struct gpu_state *state = &machine->states[physical];
    if (device.host == NO_HOST || cluster_gpu(usage->cluster, device)->partitioned)
        return NULL;
    if (state->fault)
        return state->fault;
    if (machine->kind.gpus->gpus[physical].partitioned)
        return "it is split into MIG instances, which the cluster file does not list";
    LIST_EACH (process, &state->processes)
        if (!is_held(usage, device) && !(is_held(own, device) && may_belong_to(process, user)))
            return gpu_process_text(usage->arena, process);
    return NULL;
}

struct device_checks local_gpus_unusable(const struct usage *usage, const struct machine *machine,
                                         const struct usage *own, const char *user)
{
    struct device_checks unusable = {0};
    for (uint32_t i = 0; i < machine->kind.gpus->count; i++) {
        const char *reason = obstacle(usage, machine, i, own, user);
        if (!reason)
            continue;
        struct device_ref gpu =
            cluster_device_ref(usage->cluster, described_as(usage->cluster, machine, i));
        LIST_ADD(usage->arena, &unusable,
                 (struct device_check){.device = gpu, .verdict = VERDICT_BUSY, .reason = reason});
    }
    return unusable;
}

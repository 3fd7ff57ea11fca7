#include "workflow/plan/local_host.h"

#include <string.h>

#include "workflow/pool/pool.h"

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

bool local_host_add_uuids(struct arena *arena, struct cluster *cluster,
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

bool local_host_matches(const struct cluster *cluster, const struct machine *machine,
                        struct error *error)
{
    const struct host_kind *described = cluster_kind(cluster, cluster->local_host);
    uint32_t present = machine->kind.gpus->count, stated = described->gpus->count;
    bool lacks = false;
    for (uint32_t i = 0; i < described->visible.count; i++) {
        uint8_t physical = described->visible.physical[i];
        lacks |= physical >= present && !described->gpus->gpus[physical].uuid;
    }
    // A pool passes over the GPUs that a box lacks.
    if (!lacks || cluster_has_other_boxes(cluster))
        return true;
    error_fail(error, STATUS_CHECK_FAILED, "the cluster gives %s %u GPU%s, but this machine has %s",
               cluster->hosts.items[cluster->local_host].name, stated, text_plural(stated),
               present ? text_format(error->arena, "%u", present) : "none");
    return error_help(error, "`dpengine import local` describes this machine as it is; to plan "
                             "for another, give the host its own name or add --dry-run");
}

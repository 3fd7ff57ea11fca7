#include "engine/score/distance.h"

uint64_t cluster_distance(const struct cluster *cluster, struct device a, struct device b)
{
    bool both_gpus = a.physical != NO_GPU && b.physical != NO_GPU;
    if (a.host == b.host && both_gpus)
        return gpu_set_distance(cluster_kind(cluster, a.host)->gpus, a.physical, b.physical);
    if (a.host == b.host)
        return a.physical == b.physical ? 0 : DISTANCE_IN_HOST;

    uint32_t p = cluster->hosts.items[a.host].domain, q = cluster->hosts.items[b.host].domain;
    uint32_t climbed = 0;
    for (; p != q; climbed++) {
        p = cluster->domains.items[p].parent;
        q = cluster->domains.items[q].parent;
    }
    if (cluster->levels.count - climbed >= cluster->nvlink_depth && cluster_on_fabric(cluster, a) &&
        cluster_on_fabric(cluster, b))
        return DISTANCE_NVLINK;
    return (uint64_t)DISTANCE_SWITCH << climbed;
}

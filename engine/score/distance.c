#include "engine/score/distance.h"

struct hop hop_under(const struct cluster *cluster, uint32_t depth, bool on_fabric)
{
    if (on_fabric && depth >= cluster->nvlink_depth)
        return (struct hop){TIER_NVLINK, DISTANCE_NVLINK};
    // The distance doubles for each level that is climbed above the innermost switch.
    uint32_t climbed = (uint32_t)cluster->levels.count - depth;
    return (struct hop){TIER_SWITCH + climbed, (uint64_t)DISTANCE_SWITCH << climbed};
}

struct hop hop_between(const struct cluster *cluster, struct device a, struct device b)
{
    if (a.host == b.host && (a.physical == NO_GPU || b.physical == NO_GPU))
        return (struct hop){TIER_HOST, a.physical == b.physical ? 0 : DISTANCE_IN_HOST};
    if (a.host == b.host) {
        const struct gpu_set *set = cluster_kind(cluster, a.host)->gpus;
        bool linked = gpu_set_link(set, a.physical, b.physical) >= LINK_NVLINK;
        return (struct hop){linked ? TIER_NVLINK : TIER_HOST,
                            gpu_set_distance(set, a.physical, b.physical)};
    }
    uint32_t p = cluster->hosts.items[a.host].domain, q = cluster->hosts.items[b.host].domain;
    uint32_t depth = (uint32_t)cluster->levels.count;
    for (; p != q; depth--) {
        p = cluster->domains.items[p].parent;
        q = cluster->domains.items[q].parent;
    }
    return hop_under(cluster, depth,
                     cluster_on_fabric(cluster, a) && cluster_on_fabric(cluster, b));
}

uint64_t distance_added_at(const struct cluster *cluster, uint32_t depth, bool on_fabric)
{
    uint64_t below = depth < cluster->levels.count
                         ? hop_under(cluster, depth + 1, on_fabric).distance
                         : DISTANCE_NVLINK;
    return hop_under(cluster, depth, on_fabric).distance - below;
}

bool distances_are_equal(const struct gpu_set *set, const struct device *gpus, uint32_t count)
{
    for (uint32_t a = 2; a < count && !set->nvlink_all; a++)
        for (uint32_t b = 0; b < a; b++)
            if (gpu_set_distance(set, gpus[a].physical, gpus[b].physical) !=
                gpu_set_distance(set, gpus[0].physical, gpus[1].physical))
                return false;
    return true;
}

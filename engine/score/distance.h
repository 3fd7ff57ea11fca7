// How far apart two devices are.
#pragma once

#include "engine/cluster.h"

enum {
    DISTANCE_NVLINK = 1,
    DISTANCE_NARROW_NVLINK = 2,
    DISTANCE_PIX = 4,
    DISTANCE_IN_HOST = 8,
    DISTANCE_SWITCH = 16,
};

// Between two GPUs of one host, by physical index.
static inline uint32_t gpu_set_distance(const struct gpu_set *set, uint32_t a, uint32_t b)
{
    uint32_t link = gpu_set_link(set, a, b);
    if (link < LINK_NVLINK)
        return a == b ? 0 : DISTANCE_PIX + link - LINK_PIX;
    return link < set->best_link ? DISTANCE_NARROW_NVLINK : DISTANCE_NVLINK;
}

// How far a hop goes. TIER_SWITCH is under the innermost switch, and each tier after it climbs one
// more level, so a cluster has TIER_SWITCH + levels + 1 of them.
enum tier { TIER_NVLINK, TIER_HOST, TIER_SWITCH, MAX_TIERS = TIER_SWITCH + MAX_LEVELS + 1 };

struct hop {
    enum tier tier;
    uint64_t distance;
};

struct hop hop_between(const struct cluster *cluster, struct device a, struct device b);
// Between devices whose lowest common switch has this depth, the root's being 0. `on_fabric` says
// that both are GPUs that NVLink joins to other hosts.
struct hop hop_under(const struct cluster *cluster, uint32_t depth, bool on_fabric);

static inline uint64_t distance_between(const struct cluster *cluster, struct device a,
                                        struct device b)
{
    return hop_between(cluster, a, b).distance;
}

// What the distance grows by when two GPUs part at a switch of this depth, and not one below it.
// Below the innermost switch they count as joined by NVLink.
uint64_t distance_added_at(const struct cluster *cluster, uint32_t depth, bool on_fabric);
// Whether every two of these GPUs of one host are equally far apart.
bool distances_are_equal(const struct gpu_set *set, const struct device *gpus, uint32_t count);
// Of two different GPUs of one host: 1 for the farthest, and twice as much for each step nearer.
static inline uint32_t distance_nearness(uint32_t distance)
{
    return 1U << (DISTANCE_IN_HOST - distance);
}

// The hosts laid out so that every domain is one run of positions.
#pragma once

#include "engine/scope.h"

struct region {
    uint32_t begin, end; // positions
};

struct tree {
    const struct cluster *cluster;
    uint32_t *host_at, *position_of;
    struct region *regions; // for each domain
};

// The narrowest scope of the tree whose domains hold whole NVLink domains; other scopes stay.
static inline uint32_t tree_scope(const struct cluster *cluster, uint32_t scope)
{
    if (scope != SCOPE_NVLINK)
        return scope;
    return cluster->nvlink_depth ? cluster->nvlink_depth : SCOPE_HOST;
}

// Keeps the cluster's order as far as its domains allow.
struct tree tree_new(struct arena *arena, const struct cluster *cluster);
// The hosts of the device's domain. With an NVLink domain, it may have other hosts too.
struct region tree_region(const struct tree *tree, uint32_t scope, struct device device);

// Likewise for the host at a position.
static inline struct region tree_region_at(const struct tree *tree, uint32_t scope, uint32_t at)
{
    return tree_region(tree, scope, (struct device){tree->host_at[at], NO_GPU, 0});
}

static inline uint32_t region_size(struct region region)
{
    return region.end - region.begin;
}

// False for a number that is no host of the cluster, such as NO_HOST.
static inline bool tree_has(const struct tree *tree, struct region region, uint32_t host)
{
    return host < tree->cluster->hosts.count && tree->position_of[host] >= region.begin &&
           tree->position_of[host] < region.end;
}

// Regions nest or are apart, so this is the narrower one, or empty.
static inline struct region region_overlap(struct region a, struct region b)
{
    uint32_t begin = MAX(a.begin, b.begin), end = MIN(a.end, b.end);
    return (struct region){begin, MAX(begin, end)};
}

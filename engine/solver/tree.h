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

// Keeps the cluster's order as far as its domains allow.
struct tree tree_new(struct arena *arena, const struct cluster *cluster);
// The hosts of the device's domain. With an NVLink domain, it may have other hosts too.
struct region tree_region(const struct tree *tree, uint32_t scope, struct device device);

static inline uint32_t region_size(struct region region)
{
    return region.end - region.begin;
}

static inline bool region_has(struct region region, uint32_t position)
{
    return position >= region.begin && position < region.end;
}

// Regions nest or are apart, so this is the narrower one, or empty.
static inline struct region region_overlap(struct region a, struct region b)
{
    uint32_t begin = MAX(a.begin, b.begin), end = MIN(a.end, b.end);
    return (struct region){begin, MAX(begin, end)};
}

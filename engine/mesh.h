// A replica's ranks arranged along named axes.
#pragma once

#include "base/error.h"
#include "engine/layout.h"

#define MAX_RANKS 4194304

// A domain as a request names it: "nvlink", "host" or one of the cluster's levels.
struct domain_rule {
    const char *name; // NULL if there is no rule
    struct place place;
};

struct axis {
    const char *name;
    uint32_t size;
    uint64_t traffic;
    bool all_to_all;
    struct domain_rule within;
};

struct mesh {
    struct axis *axes; // outermost first
    uint32_t axis_count;
    uint32_t size;
    const uint32_t *ids; // the rank at each row-major position; NULL if that is the position
    struct place place;
};

// The groups along one axis, as the mesh's layout collapsed around it: [outer, length, stride].
struct mesh_groups {
    const uint32_t *ids;
    uint32_t count, length, stride;
};

struct mesh_groups mesh_groups(const struct mesh *mesh, uint32_t axis);

static inline uint32_t mesh_group_rank(const struct mesh_groups *groups, uint32_t group,
                                       uint32_t member)
{
    uint32_t outer = group / groups->stride, inner = group % groups->stride;
    uint32_t position = (outer * groups->length + member) * groups->stride + inner;
    return groups->ids ? groups->ids[position] : position;
}

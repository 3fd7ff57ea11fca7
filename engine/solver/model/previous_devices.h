// Where ranks were before, in terms of the present cluster.
#pragma once

#include "engine/solver/model/state.h"

// Of one replica. Each array is indexed by rank.
struct previous_devices {
    struct rank_ref replica;
    struct device *devices; // NO_DEVICE for a rank that is new, or whose device is not usable
    uint32_t *hosts; // NO_HOST for a new rank; a host that is gone has a number past the last
};

struct previous_plan {
    LIST_FIELDS(struct previous_devices);
};

// For the replicas that both the rank map and the problem have. The rank map may be NULL.
struct previous_plan previous_plan_read(const struct state *state, const struct rank_map *rank_map);
// A replica that is placed, as it is.
struct previous_devices previous_devices_copy(struct arena *arena, const struct state *state,
                                              struct rank_ref replica);

// Where ranks were before, in terms of the cluster as it is now.
#pragma once

#include "engine/rank_map.h"
#include "engine/solver/state.h"

// Of one replica.
struct former {
    struct crew *crew;
    uint32_t replica;
    struct device *devices; // NO_DEVICE for a rank that is new, or whose device is not usable
    uint32_t *mates;        // equal for ranks that shared a host; 0 for a new one
    uint32_t *homes;        // that host, or NO_HOST if the cluster no longer has it
};

struct formers {
    LIST_FIELDS(struct former);
};

// For the replicas that the roster has.
struct formers formers_of_rank_map(struct arena *arena, const struct state *state,
                                   const struct rank_map *rank_map);
// For a replica that is placed.
struct former former_of_state(struct arena *arena, const struct state *state, struct crew *crew,
                              uint32_t replica);
// The devices that can be kept together: where a block's ranks were in several domains, only those
// in the one that had the most.
struct device *former_consistent_devices(struct arena *arena, const struct state *state,
                                         const struct former *former);

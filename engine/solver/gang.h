// Places one replica of any kind within a region, by whichever strategy suits it.
#pragma once

#include "engine/solver/state.h"

// How far a run of like replicas has searched, when there are too many for each to see every host.
// It starts as all zeros, and must be zeroed again when anything is unplaced.
struct sweep {
    const struct crew *crew;
    struct region region;
    uint32_t round, position;
    uint32_t first_with[MAX_GPUS + 1]; // no host before this position has that many GPUs open
};

struct gang_task {
    struct crew *crew;
    uint32_t replica;
    struct region region;
    bool thorough;
    struct sweep *sweep; // if given, the first hosts that serve well are taken
};

// Places all its ranks or none.
bool gang_place(struct state *state, const struct gang_task *task);

// Makes room for ranks that are tied to a domain, by moving other blocks out of it.
#pragma once

#include "engine/solver/former.h"

struct eviction {
    struct seats seats;            // unplaced; all of one block, whose other ranks stay
    uint32_t scope;                // of that block
    struct region from;            // its domain
    struct region within;          // where the evicted may go
    const struct formers *formers; // the replicas that may be disturbed
    uint32_t most_moved;
};

// Places the seats and those that it evicted, or changes nothing.
bool evict_for(struct state *state, const struct eviction *eviction);

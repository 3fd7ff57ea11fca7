// Places one replica whose tasks are all alike, as cheaply as can be found, on some of given hosts.
#pragma once

#include "engine/solver/state.h"

struct replica_task {
    struct crew *crew;
    uint32_t replica;
    const uint32_t *hosts; // in tree order
    uint32_t host_count;
    uint32_t home; // a host to stay near, or NO_HOST
    bool thorough; // otherwise the first reasonable answer will do
};

// Places all its ranks or none. It never misses a way to fit if the crew's blocks are regular and
// nest, and it has no guests, no tie and no `spread` over NVLink.
bool replica_place(struct state *state, const struct replica_task *task);

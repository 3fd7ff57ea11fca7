// Proposes hosts for each of very many replicas, when it would take too long for each to look at
// every host. A sweep passes over the hosts in rounds, and the next replica goes on from where the
// last one stopped. Early rounds propose one whole NVLinked host at a time. Later rounds allow
// wider domains, then hosts without NVLink, then hosts that are half full, and at last any host.
#pragma once

#include "engine/solver/model/state.h"

// It starts as all zeros, and must be zeroed again whenever a rank is unplaced.
struct sweep {
    const struct job_group *group;
    struct region region;
    uint32_t round, position;
    uint32_t first_with[MAX_GPUS + 1]; // no host before this position has that many GPUs open
};

// The proposals for one replica.
struct sweep_window {
    struct sweep *sweep;
    struct state *state;
    struct arena arena; // the caller frees it
    struct capacity_query query;
    LIST(uint32_t) hosts;   // all in one domain
    uint32_t next, end;     // the positions in that domain that are still to be looked at
    uint64_t found, wanted; // ranks that the hosts can take
};

struct sweep_window sweep_start(struct sweep *sweep, struct state *state, struct rank_ref replica,
                                struct region region);
// Puts the next proposal in `hosts`: twice as many hosts of the same domain, or else hosts of the
// next one. Returns false if there is none.
bool sweep_next(struct sweep_window *window);

// Proves by counting that a request cannot fit, and says what there is too little of.
#pragma once

#include "engine/solver/model/state.h"

enum shortage_kind {
    SHORT_OF_GROUPS,  // of `size` ranks within one `scope`; of plain ranks with SCOPE_NONE
    SHORT_OF_DOMAINS, // for the replicas to spread over
    SHORT_OF_SPECIAL, // places for the tasks of one class; with a `size`, for one host block of
                      // them
    SHORT_OF_SHARES,  // thousandths of a GPU for the whole request, in one domain if `scope` is set
    SHORT_OF_CPUS,    // in thousandths, for the whole request
    SHORT_OF_MEMORY,  // of hosts, for the whole request
    SHORT_OF_BLOCKS,  // groups of `size` whole GPUs within one `scope`, for all the jobs together
    SHORT_OF_PAIRS,   // the same, for the replicas of one job with those that they are near
    SHORT_OF_OPEN_GPUS, // open GPUs in one `scope`, for replicas that are near each other
};

struct shortage {
    enum shortage_kind kind;
    uint32_t job, scope, size;
    uint32_t replica, rank;
    uint64_t needed, free;
};

// Looks at the whole request, and at `suspect` and as many other groups as is quick. Nothing may be
// placed.
bool shortage_find(struct state *state, const struct job_group *suspect, struct shortage *shortage);
// Counts `free` again, in another state of the same problem.
uint64_t shortage_recount(struct state *state, const struct shortage *shortage);

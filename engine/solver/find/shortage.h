// Proves by counting that a request cannot fit, and says what there is too little of.
#pragma once

#include "engine/solver/model/state.h"

enum shortage_kind {
    // For one job:
    SHORT_OF_GROUPS,  // of `size` ranks within one `scope`; of plain ranks with SCOPE_NONE
    SHORT_OF_DOMAINS, // for the replicas to spread over
    SHORT_OF_CLASS,   // room for the tasks of one class; with a `size`, for one host block of them
    // For one job and the job that it is near:
    SHORT_OF_OPEN_GPUS,   // open GPUs within one `scope`, for one replica of each
    SHORT_OF_NEAR_BLOCKS, // groups of `size` whole GPUs within one `scope`, for all the replicas
    // For the whole request:
    SHORT_OF_BLOCKS, // groups of `size` whole GPUs within one `scope`
    SHORT_OF_SHARES, // thousandths of a GPU; these three are within one `scope`, if that is set
    SHORT_OF_CPUS,   // in thousandths
    SHORT_OF_MEMORY, // of hosts
};

struct shortage {
    enum shortage_kind kind;
    uint32_t job, scope, size;
    uint32_t replica, rank; // the first of a class
    uint64_t needed, free;
};

static inline bool shortage_is_of_one_job(const struct shortage *shortage)
{
    return shortage->kind <= SHORT_OF_CLASS;
}

// Whether it is of the request's total of shares, CPUs or memory.
static inline bool shortage_is_of_total(const struct shortage *shortage)
{
    return shortage->kind >= SHORT_OF_SHARES;
}

// Looks at the whole request, and at `suspect` and as many other groups as is quick. Nothing may be
// placed.
bool shortage_find(struct state *state, const struct job_group *suspect, struct shortage *shortage);
// Counts `free` again, in another state of the same problem.
uint64_t shortage_recount(struct state *state, const struct shortage *shortage);

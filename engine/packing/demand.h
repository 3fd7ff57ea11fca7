// The sizes of jobs, apart from their requests.
#pragma once

#include "engine/plan.h"

// The size of one task of a job that has been seen.
struct demand {
    uint32_t gpus;  // 0 for a CPU task
    uint32_t share; // of each GPU
    uint64_t cpus, host_memory;
    struct strings models;
    uint64_t memory; // of each GPU; 0 if not given
    uint32_t tasks;  // of this size, in the whole job
};

struct demands {
    LIST_FIELDS(struct demand);
};

// What a placed request asked for: one demand for each job that holds devices of its own.
struct demands demands_of_plan(struct arena *arena, const struct plan *plan);
// A request of one job that asks for just this.
const struct request *demand_request(struct arena *arena, const char *name,
                                     const struct demand *demand);

// The Slurm allocation that this process is inside.
#pragma once

#include "base/error.h"
#include "engine/cluster.h"

// The job's id, from the environment alone; NULL outside an allocation.
const char *allocation_id(void);

struct allocation {
    // Its hosts as they describe themselves, under Slurm's switch tree. `local_host` is set only if
    // the allocation is this machine alone; otherwise every host is reached through srun.
    struct cluster *cluster;
    struct strings silent_hosts; // did not answer in time, and must be blocked
    struct strings notices;
    int64_t ends_at; // seconds since 1970; 0 without a time limit
};

bool allocation_read(struct arena *arena, struct allocation *allocation, struct error *error);

// Sets `ended[i]` for each job that Slurm no longer runs. Where Slurm cannot be asked, sets none.
void allocations_ended(struct arena *arena, const char *const *ids, size_t count, bool *ended);

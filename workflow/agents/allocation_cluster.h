// The cluster of the Slurm allocation that this process is inside.
#pragma once

#include "engine/cluster.h"
#include "workflow/context.h"

struct allocation {
    // Its hosts as they describe themselves, under Slurm's switch tree. `local_host` is set only if
    // the allocation is this machine alone; otherwise every host is reached through srun.
    struct cluster *cluster;
    struct strings unreachable_hosts; // did not answer in time, and must be blocked
    struct strings notices;
    int64_t ends_at; // seconds since 1970; 0 without a time limit
};

bool allocation_read(const struct context *context, struct allocation *allocation,
                     struct error *error);

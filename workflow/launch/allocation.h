// The Slurm allocation that this process is inside.
#pragma once

#include "engine/cluster.h"
#include "workflow/context.h"

struct allocation {
    // Its hosts as they describe themselves, under Slurm's switch tree. `local_host` is set only if
    // the allocation is this machine alone; otherwise every host is reached through srun.
    struct cluster *cluster;
    struct strings silent_hosts; // did not answer in time, and must be blocked
    struct strings notices;
    int64_t ends_at; // seconds since 1970; 0 without a time limit
};

bool allocation_read(const struct context *context, struct allocation *allocation,
                     struct error *error);
// The allocation's hosts, from the environment alone. There are none outside one.
bool allocation_hosts(struct arena *arena, struct strings *hosts, struct error *error);
// This machine as a cluster of one host, showing the GPUs that Slurm gave this process.
struct cluster *allocation_describe_host(struct arena *arena, const char *name,
                                         struct error *error);

// Sets `ended[i]` for each job that Slurm no longer runs. Where Slurm cannot be asked, sets none.
void allocations_ended(struct arena *arena, const char *const *ids, size_t count, bool *ended);

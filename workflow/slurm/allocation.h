// The Slurm allocation that this process is inside.
#pragma once

#include "base/error.h"
#include "engine/cluster.h"

#define FABRIC_LABEL "nvlink-fabric"

// The allocation's hosts, from the environment alone. There are none outside one.
bool allocation_hosts(struct arena *arena, struct strings *hosts, struct error *error);
// This machine as a cluster of one host, showing the GPUs that Slurm gave this process.
struct cluster *allocation_describe_host(struct arena *arena, const char *name,
                                         struct error *error);

// Sets `ended[i]` for each job that Slurm no longer runs. Where Slurm cannot be asked, sets none.
void allocations_ended(struct arena *arena, const char *const *ids, size_t count, bool *ended);

// Hosts in rank order, as launchers take them. Any of these gives two tasks to a, then two to b:
//
//     SLURM_HOSTFILE    Open MPI, DeepSpeed    MPICH    a rankfile
//     a*2               a slots=2              a:2      rank 0=a slot=0
//     b,b               b slots=2              b:2      rank 1=a slot=1 ...
//
// A host list, such as "gpu[01-04]", gives the order alone. "#" starts a comment.
#pragma once

#include "engine/given_order.h"

// Every name must be one of the cluster's hosts.
bool hostfile_read(struct arena *arena, const struct source *source, const struct cluster *cluster,
                   struct given_order *order, struct error *error);
// Appends just the names, with any repeats.
bool hostfile_read_names(struct arena *arena, const struct source *source, struct strings *names,
                         struct error *error);

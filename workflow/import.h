// From another system's description of some hosts to a cluster file.
#pragma once

#include "base/error.h"

#define IMPORT_KINDS "local|ssh|nvidia-smi|hwloc|slurm|kubernetes|infiniband|aws"

// Each option is as typed, or NULL.
struct import_arguments {
    const char *kind;     // one of IMPORT_KINDS, in any letter case
    struct strings paths; // for ssh, lists of hosts
    const char *hosts, *into, *levels, *labels, *topology, *tolerate, *gpu_resource;
};

// The file's text, which the cluster reader has accepted; NULL after an error.
const char *import_cluster(struct arena *arena, const struct import_arguments *arguments,
                           struct strings *notices, struct error *error);

// What a hold or a lease has of one host, apart from any cluster, and what that takes from a
// cluster that may describe the host in another way.
#pragma once

#include "engine/usage.h"

struct held_gpu {
    const char *uuid, *parent_uuid; // NULL where unknown
    int32_t physical, parent;       // the parent is NO_GPU unless this is a MIG instance
    struct gpu_amount amount;
};

// Whether a host is this machine, where more is known than its name.
enum whereabouts { HOST_AS_NAMED, HOST_HERE, HOST_NOT_HERE };

struct held_host {
    const char *name;
    struct host_amount amount;
    struct held_gpu *gpus;
    uint32_t gpu_count;
    enum whereabouts whereabouts;
    bool in_other_cluster; // than the one that it is set against, by their names
};

// The cluster's host that it is, UUIDs aside; or NO_HOST.
uint32_t held_host_find(const struct held_host *held, const struct cluster *cluster);
// The same, but a host that has one of its UUIDs comes first.
uint32_t held_host_place(const struct held_host *held, const struct cluster *cluster);
// Whether the cluster has it, UUIDs included.
bool held_host_is_in(const struct held_host *held, const struct cluster *cluster);
// What the cluster does not have is left out. `holder` is as in `struct gpu_use`.
void held_host_add_to_usage(const struct held_host *held, struct usage *usage, int64_t holder);

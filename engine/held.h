// What a hold or a lease has of one host, apart from any cluster, and what that takes from a
// cluster that may describe the host in another way.
#pragma once

#include "engine/usage.h"

struct held_gpu {
    const char *uuid, *parent_uuid; // NULL where unknown
    int32_t physical, parent;       // the parent is NO_GPU unless this is a MIG instance
    struct gpu_amount amount;
};

struct held_host {
    const char *name;
    struct host_amount amount;
    struct held_gpu *gpus;
    uint32_t gpu_count;
};

// What the cluster does not have is left out. `holder` is a placement's id, or 0.
void held_host_add_to_usage(const struct held_host *held, struct usage *usage, int64_t holder);

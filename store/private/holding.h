// What one hold takes, packed so that it can be set against any cluster with nothing else read.
//
// For each host: its name, CPUs, memory and number of runs. A run is GPUs in a row that are held
// alike: the first's index, their count, share and memory, and one of enum identity. After that
// come their UUIDs; or for a MIG instance its UUID, and its parent's index and UUID.
#pragma once

#include "engine/host_name.h"
#include "engine/plan.h"
#include "store/private/bytes.h"

struct holding {
    struct value packed;
    uint32_t hosts;
    uint64_t gpu_shares;
};

struct holding holding_of_plan(struct arena *arena, const struct plan *plan);

struct holding_gpu {
    const char *uuid, *parent_uuid;
    int32_t physical, parent; // the parent is NO_GPU unless this is a MIG instance
    struct gpu_amount amount;
};

// Its texts point into the packed bytes.
struct holding_host {
    const char *name;
    struct host_amount amount;
    uint32_t gpu_count;
    struct holding_gpu gpus[MAX_GPUS];
};

// False at the end, or where `in` turns out broken.
bool holding_next(struct bytes *in, struct holding_host *host);
void holding_add_to_usage(struct bytes *in, struct usage *usage, struct host_finder *host_finder,
                          int64_t holder);

// What one hold takes, packed so that it can be set against any cluster with nothing else read.
//
// For each host: its name, CPUs, memory and number of ranges. A range is GPUs in a row that are
// held alike: the first's index, their count, share and memory, and one of enum gpu_key. After that
// come their UUIDs; or for a MIG instance its UUID, and its parent's index and UUID.
#pragma once

#include "engine/host_name.h"
#include "engine/plan.h"
#include "store/private/bytes.h"

struct held_devices {
    struct sql_value packed;
    uint32_t hosts;
    uint64_t gpu_shares;
};

struct held_devices held_devices_of_plan(struct arena *arena, const struct plan *plan);

struct packed_gpu {
    const char *uuid, *parent_uuid;
    int32_t physical, parent; // the parent is NO_GPU unless this is a MIG instance
    struct gpu_amount amount;
};

// Its texts point into the packed bytes, or into `uuids`.
struct packed_host {
    const char *name;
    struct host_amount amount;
    uint32_t gpu_count;
    struct packed_gpu gpus[MAX_GPUS];
    char uuids[MAX_GPUS][UUID_ROOM];
};

// False at the end, or where `in` turns out broken.
bool held_devices_next(struct byte_reader *in, struct packed_host *host);
void held_devices_add_to_usage(struct byte_reader *in, struct usage *usage,
                               struct host_finder *host_finder, int64_t holder);

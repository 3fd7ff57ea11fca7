// A machine, as its kernel and its GPU driver describe it.
#pragma once

#include "engine/gpu_rows.h"

struct gpu_process {
    int32_t pid;
    uint64_t memory; // of the GPU's; 0 where unknown
    // NULL where the process is out of sight, as in another container.
    const char *user, *name;
    const char *command; // with secrets withheld; only a survey reads it
    bool draws;          // it uses graphics too
};

// Only a survey measures it.
struct gpu_activity {
    int64_t memory_used; // or NOT_MEASURED
    int32_t utilisation; // in percent, or NOT_MEASURED, as for a MIG instance
    int64_t idle_ms;     // for how long the driver's own records show no work
    int64_t work_ago_ms; // since the latest work that they show; 0 if they show none
    // Its energy counter and its power, while it is idle. The first is 0 where they are unknown.
    int64_t millijoules, milliwatts;
};

#define GPU_ACTIVITY_UNKNOWN ((struct gpu_activity){NOT_MEASURED, .utilisation = NOT_MEASURED})

// What a GPU is doing now.
struct gpu_state {
    // Compute processes. A desktop's own, and the MPS server, are left out.
    LIST(struct gpu_process) processes;
    const char *fault;     // why the driver cannot reach it; if set, the GPU must not be given out
    uint32_t nvml_index;   // of the whole GPU, counting those that this process may not open
    const char *address;   // on the PCI bus, as "0000:3b:00.0"; NULL where unknown
    bool has_nvlink;       // a live one
    uint32_t switch_links; // live NVLinks to switches
    uint32_t nvlink_speed; // of one link each way, in MB/s; 0 where unknown
    struct gpu_activity activity;
};

struct machine {
    // The CPUs and memory that this process may use. Every GPU that it may open is visible:
    // CUDA_VISIBLE_DEVICES has not been applied. `kind.gpus` is never NULL.
    struct host_kind kind;
    struct gpu_state *states; // by physical index
    // What each index in CUDA_VISIBLE_DEVICES means under the inherited CUDA_DEVICE_ORDER. It takes
    // CUDA a second to say, so it is asked only where that can matter; else PCI order.
    struct gpu_list cuda_order;
    // The multi-host NVLink domain, such as an NVL72 rack, as "CLUSTER-UUID.CLIQUE"; else NULL.
    const char *fabric;
    const char *driver; // its version; NULL on a machine that has none
};

// What one host is to check, apart from any plan.
#pragma once

#include "cuda/kernels/kernels.h"
#include "engine/placement.h"

// A device, and what a placement has of it.
struct check_target {
    int32_t physical; // NO_GPU for the CPU
    // As the cluster describes it; NULL or 0 where it does not.
    const char *uuid, *model;
    uint64_t size;

    uint32_t share;         // below WHOLE_GPU, others may have the rest
    uint64_t held_memory;   // the memory that is held; 0 if not known
    uint64_t needed_memory; // the memory that must be there to allocate
    LIST(struct shard_view) shards;
    bool done;       // checked earlier, so not to be tested
    bool passed;     // that check passed, so it can be the other end of a copy
    bool has_copied; // that check included a good copy with another GPU

    // Known only on the host itself.
    uint32_t nvml_index;
    uint32_t switch_links; // the most live NVLinks to switches that a GPU of its model there has
    bool needs_nvlink;     // its host has NVSwitches, and nobody has turned NVLink off
    bool in_use;           // nothing may run on it
};

// Two targets, by their positions.
struct gpu_pair {
    uint32_t a, b;
    // Known only on the host itself: the NVLinks between them, and the MB/s of each, or 0.
    uint32_t lanes, lane_speed;
};

static inline const char *gpu_pair_test(struct gpu_pair pair)
{
    return pair.lanes ? "nvlink-copy" : "peer-copy";
}

// The progress that a worker for pairs reports once their GPUs are open.
#define FRACTION_COPYING 0.5

struct check_spec {
    const char *host;
    bool full;
    bool in_use, running;     // as in workflow/check/check.h
    bool processes_are_known; // a process on a GPU does not make it busy
    bool pcie_is_staged;      // no peer access is used between GPUs that lack NVLink
    bool spans_hosts;         // the plan has several hosts, so it needs the network
    bool lists_ports;         // report the network's ports even if it does not
    LIST(struct check_target) targets;
    LIST(struct gpu_pair) pairs;
};

// One line.
const char *check_spec_text(struct arena *arena, const struct check_spec *spec);
bool check_spec_parse(struct arena *arena, const char *text, struct check_spec *spec,
                      struct error *error);

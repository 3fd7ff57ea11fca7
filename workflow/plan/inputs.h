// A request and the cluster that it is to be placed on.
#pragma once

#include "cuda/discover.h"
#include "store/placements.h"
#include "workflow/plan/plan.h"

struct inputs {
    const struct request *request;
    const struct cluster *cluster;    // after CUDA_VISIBLE_DEVICES
    const struct machine *machine;    // NULL unless the cluster has this machine, with GPUs
    struct strings unreachable_hosts; // of an allocation; or this box of a pool, with no driver
    // What the store keeps; empty in a dry run. Its cluster has visibility already applied, since
    // what an index in the variable means depends on the machine and the day.
    struct placement_inputs for_store;
};

// Inside an allocation, this may learn the context's `allocation_ends_at`.
bool inputs_read(struct context *context, const struct plan_options *options, struct inputs *inputs,
                 struct error *error);

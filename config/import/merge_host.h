// Two descriptions of one host as one: what a cluster file says, and what an import adds.
#pragma once

#include "config/import/import.h"

struct host_merge {
    const struct host_kind *known, *added;
    bool gpus_unstated;    // `added` says nothing of GPUs
    bool pcie_only;        // `added` cannot show NVLink
    bool has_nvlink_level; // of the cluster

    // The outcome.
    struct host_kind merged;
    bool nvlink_changed;                 // `known` had other NVLinks
    bool nvlink_unstated;                // neither says whether there are any
    const char *known_says, *added_says; // where they disagree: "8 GPUs" and "4 GPUs"
};

// Returns false if they cannot be the same host.
bool host_merge(struct arena *arena, struct host_merge *merge);

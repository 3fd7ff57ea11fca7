// What an audit asks about.
#pragma once

#include "store/device_filter.h"
#include "store/drains.h"

struct filter {
    const char *name, *user; // NULL for any
    int64_t since, until;    // in milliseconds, both included
    struct device_filter devices;
    bool only_good_runs;   // those whose last attempt finished
    bool without_runs;     // the caller needs nothing of their runs, which saves time
    bool without_examples; // leaves out placements on example clusters
    size_t limit;          // only the newest so many; 0 for all
};

// The year 9999.
#define END_OF_TIME 253402300799999
#define FILTER_ALL ((struct filter){.until = END_OF_TIME, .devices.gpu.physical = NO_GPU})

// Whether so many rows are all that the filter asks for.
bool filter_is_met(const struct filter *filter, size_t count);

// Fills in the host and index that a GPU given by its UUID was last recorded under, if any. A
// unique start of a recorded UUID is made whole.
bool store_locate_gpu(struct store *store, struct device_ref *gpu, struct error *error);
// Raises each of `counts` to the most GPUs that the latest placements' clusters give that host.
bool store_count_gpus(struct store *store, const struct strings *hosts, uint32_t *counts,
                      struct error *error);
// Those of `hosts` that the store has no record of.
bool store_find_unseen_hosts(struct store *store, const struct strings *hosts,
                             struct strings *unseen, struct error *error);

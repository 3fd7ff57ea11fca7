// The hosts and GPUs that an audit asks about.
#pragma once

#include "engine/cluster.h"

struct device_filter {
    struct map hosts; // their names; none means any host
    // With NO_GPU, any device. With a UUID, that GPU wherever it was, and this host and index where
    // no UUID was recorded. Otherwise this index on any of `hosts`.
    struct device_ref gpu;
};

// False if it has that host already, in any letter case.
bool device_filter_add_host(struct arena *arena, struct device_filter *filter, const char *host);
bool device_filter_is_set(const struct device_filter *filter);
// Whether a device of this host could be admitted by its index.
bool device_filter_admits_host(const struct device_filter *filter, const char *host);
bool device_filter_admits(const struct device_filter *filter, struct device_ref device);

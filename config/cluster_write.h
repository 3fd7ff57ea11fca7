// A cluster as a cluster file.
#pragma once

#include "engine/cluster.h"

// Short and readable: neighbours that are alike share an entry, and what most entries share goes
// in `defaults`. It reads back to the same hosts in the same order. `local_host` is not written.
const char *cluster_write(struct arena *arena, const struct cluster *cluster);

// The lines that describe a host of this kind. Kinds are alike exactly when these are equal.
const char *cluster_write_kind(struct arena *arena, const struct host_kind *kind);

// What Linux says of this machine. `root` goes before every path, and is "" for the real one.
#pragma once

#include "engine/cluster.h"

// The first line of a small file; NULL if it cannot be read.
char *sysfs_line(struct arena *arena, const char *path);

// Lowers the CPUs and memory of `kind` to the limits of this process's control groups.
void sysfs_apply_limits(struct arena *arena, const char *root, struct host_kind *kind);

uint64_t sysfs_physical_memory(void);
// The memory that the system could give now without swapping, within this process's limits.
uint64_t sysfs_available_memory(struct arena *arena, const char *root);

// Gives each GPU the network card that is nearest to it on the PCI bus, and spreads the GPUs over
// cards that are equally near. RDMA cards are chosen if there are any. `addresses` are such as
// "0000:3b:00.0", or NULL.
void sysfs_find_nics(struct arena *arena, const char *root, const char *const *addresses,
                     struct gpu *gpus, uint32_t count);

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

// The `root` for PCI devices, network cards, /dev and the driver's settings: DPENGINE_FSROOT, if
// that is set.
const char *sysfs_hardware_root(void);
// The names in a folder, with "mlx5_2" before "mlx5_10".
struct strings sysfs_list(struct arena *arena, const char *folder);
// Whether there is an NVIDIA GPU that this process could use if its driver worked.
bool sysfs_has_gpu(struct arena *arena, const char *root);
// Whether the kernel shows that no process has started CUDA. Asking wakes no GPU.
bool sysfs_cuda_is_unused(struct arena *arena, const char *root);
// Whether there are NVSwitches, and the driver has not been told to do without NVLink.
bool sysfs_expects_nvlink(struct arena *arena, const char *root);

// GPUs that the cluster file gives a box, and that have since been taken out or swapped.
#pragma once

#include "cuda/discover.h"
#include "engine/cluster.h"

struct gpu_list missing_gpus_find(struct arena *arena, const struct cluster *cluster, uint32_t host,
                                  const struct machine *machine);
// A sentence about them, with what to do; NULL if there are none.
const char *missing_gpus_text(struct arena *arena, const struct cluster *cluster, uint32_t host,
                              const struct machine *machine);

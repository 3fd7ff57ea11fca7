// Which of a host's GPUs a request may use, and under which logical ids.
#pragma once

#include "engine/request.h"

// A list in the syntax of CUDA_VISIBLE_DEVICES.
struct visibility {
    const char *text;
    struct place place; // of `visible:`; with no source, errors name the variable
    // The physical index of each of CUDA's device numbers; NULL if indices are physical.
    const struct gpu_list *cuda_order;
};

// The GPUs that the list shows, in its order. A partitioned GPU stands for its MIG instances.
bool visibility_parse(struct arena *arena, const struct visibility *visibility,
                      const struct gpu_set *gpus, struct gpu_list *shown, struct error *error);

// Applies CUDA_VISIBLE_DEVICES to the cluster's local host, which gets a kind of its own. Does
// nothing if `variable` is NULL or no host is local.
bool visibility_narrow_local(struct arena *arena, struct cluster *cluster, const char *variable,
                             const struct gpu_list *cuda_order, struct error *error);

// Narrows a host's visible GPUs to a request's `gpus:`. Fails on a position past the end, unless
// the host shows no GPU.
bool visibility_select(struct arena *arena, struct gpu_list visible,
                       const struct gpu_selection *selection, struct gpu_list *usable,
                       struct error *error);

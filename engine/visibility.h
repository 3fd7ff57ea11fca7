// Which of a host's GPUs a request may use, and under which logical ids.
#pragma once

#include "engine/request.h"

// Narrows a host's visible GPUs to a request's `gpus:`. Fails on a position past the end, unless
// the host shows no GPU.
bool visibility_select(struct arena *arena, struct gpu_list visible,
                       const struct gpu_selection *selection, struct gpu_list *usable,
                       struct error *error);

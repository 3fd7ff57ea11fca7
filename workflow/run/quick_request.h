// The options of `run --gpus N`, which stand in for a request file.
#pragma once

#include "base/error.h"

// Each is as it was typed, and all but `gpus` may be NULL.
struct quick_request {
    const char *gpus, *name, *memory, *share, *model;
};

// The request, in YAML, for one task with that many GPUs.
const struct source *run_quick_request(struct arena *arena, const struct quick_request *quick,
                                       struct error *error);

// The options of `run --gpus N` and `plan --gpus N`, which stand in for a request file.
#pragma once

#include "base/error.h"

// Each is as it was typed, and all but `gpus` may be NULL.
struct gpus_request {
    const char *gpus, *name, *memory, *share, *model, *host, *hold;
};

// The request, in YAML, for one task with that many GPUs.
const struct source *gpus_request_yaml(struct arena *arena, const struct gpus_request *typed,
                                       struct error *error);
// There is no request file, so an error must not point into one or suggest its keys.
void gpus_request_reword(const struct source *request, struct error *error);

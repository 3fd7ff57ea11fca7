// A commented request that trains the model of a config.json, for a user to start from.
#pragma once

#include "base/error.h"

// `gpus` is 0 for the first of 8, 16, 32… that holds the model.
const char *model_request_text(struct arena *arena, const struct source *source, uint32_t gpus,
                               struct error *error);

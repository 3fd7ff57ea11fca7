// Reads the texts that a store of format 1 kept of a placement.
#pragma once

#include "store/placements.h"

// The `parse_inputs` of a store_setup.
bool stored_inputs_parse(struct arena *arena, int64_t id, const struct placement_inputs *inputs,
                         const struct request **request, const struct cluster **cluster,
                         struct error *error);

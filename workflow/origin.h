// Reads the texts that a store of format 1 kept of a placement.
#pragma once

#include "store/placements.h"

// The `parse_origin` of a store_setup.
bool origin_parse(struct arena *arena, int64_t id, const struct origin *origin,
                  const struct request **request, const struct cluster **cluster,
                  struct error *error);

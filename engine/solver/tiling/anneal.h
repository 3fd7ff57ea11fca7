// Refines a mapping by swapping pieces, or moving them to free slots, next to their neighbours.
#pragma once

#include "engine/solver/tiling/sites.h"

// `host_of` gives each piece's site, at about `cost` above that of a single host. Changes it, and
// returns true, only if that lowers the cost.
bool anneal(const struct sites *sites, uint32_t *host_of, double cost);

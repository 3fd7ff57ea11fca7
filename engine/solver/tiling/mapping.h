// Maps pieces to hosts from the top of the tree down. At each switch it tries a few strip orders
// and ways to share the pieces among the children, and keeps the one that cuts least traffic. It
// does that for several recipes, and keeps the cheapest.
#pragma once

#include "engine/solver/tiling/sites.h"

// Returns each piece's host, as an index among the sites. Unless `thorough`, one recipe is tried
// and its outcome is not refined.
uint32_t *mapping_find(struct arena *arena, struct sites *sites, bool thorough);

// Maps pieces to hosts from the top of the tree down. At each switch it tries a few strip orders
// and ways to share the pieces among the children, and keeps the one that cuts least traffic. It
// does that for several recipes, and keeps the cheapest.
#pragma once

#include "engine/solver/tiling/sites.h"

struct mapping {
    struct sites *sites;
    uint32_t *host_of; // for each piece, an index among the sites
    double cost;       // of the traffic between hosts, above what it would be over NVLink
};

// Unless `thorough`, only one recipe is tried.
struct mapping mapping_find(struct arena *arena, struct sites *sites, bool thorough);
// Anneals it, where that is worth the time. Returns whether it changed.
bool mapping_refine(struct arena *arena, struct mapping *mapping);

// Host names mean the same in any letter case, so a hold or a drain counts under each spelling.
#pragma once

#include "engine/cluster.h"

// As map_add and map_find, for a map of names in any case.
uint32_t spelling_add(struct arena *arena, struct map *map, const char *name, uint32_t index);
uint32_t spelling_find(const struct map *map, const char *name);

// `struct spellings spellings = {.arena = arena, .cluster = cluster};`.
struct spellings {
    struct arena *arena;
    const struct cluster *cluster;
    struct map folded; // filled at the first name that the cluster does not have as it is
};

// The host's index, or NO_HOST.
uint32_t spellings_find_host(struct spellings *spellings, const char *name);

// A host's name means the same in any letter case, and with or without its DNS domain: Slurm says
// n1 where Kubernetes says n1.example.com. Names with different domains are different hosts.
#pragma once

#include <stdbool.h>

#include "base/map.h"

bool host_names_match(const char *a, const char *b);

// As map_add and map_find. The name as it is spelled is found before any that only agrees with it.
uint32_t host_name_add(struct arena *arena, struct map *map, const char *name, uint32_t index);
uint32_t host_name_find(const struct map *map, const char *name);

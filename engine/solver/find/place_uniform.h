// Places one replica whose tasks are all alike: on one host, or cut into pieces over several.
#pragma once

#include "engine/solver/model/state.h"

// Places all its ranks or none. The hosts are in tree order. `home` is one to stay near, or
// NO_HOST. Unless `thorough`, the first placement that is found will do.
//
// It never misses a way to fit if the group's blocks are regular and nest, and the group has no
// guests, no `near` rule and no `spread` over NVLink.
bool place_uniform(struct state *state, struct rank_ref replica, const uint32_t *hosts,
                   size_t host_count, uint32_t home, bool thorough);

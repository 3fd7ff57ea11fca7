// Places one replica of any kind within a region, by whichever strategy suits it.
#pragma once

#include "engine/solver/find/sweep.h"

// Places all its ranks or none. With a sweep, the first hosts that serve well are taken. Unless
// `thorough`, the first placement that is found will do.
bool place_replica(struct state *state, struct rank_ref replica, struct region region,
                   struct sweep *sweep, bool thorough);

// Chooses the devices for ranks whose host has been chosen.
#pragma once

#include "engine/solver/model/state.h"

// Places all the ranks or none. They are of one replica and class, and in rank order. With
// `break_ties`, the packer chooses among the cheapest GPUs; that is slower, as it cannot be cached.
bool pick_gpus(struct state *state, struct rank_refs refs, uint32_t host, bool break_ties);

// Simulated annealing of a mapping: it swaps pieces, or moves them to free slots, next to their
// neighbours. It smooths the ragged edges that are left where a mesh does not divide into equal
// tiles.
#pragma once

#include "engine/solver/find/tiling/subtree.h"

// Changes the pieces' hosts, and returns true, only if that lowers the cost.
bool anneal(struct mapping *mapping);

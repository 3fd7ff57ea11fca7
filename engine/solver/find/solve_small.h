// Solves a small request as a whole, with the exact search.
#pragma once

#include "engine/solver/find/backtrack.h"
#include "engine/solver/model/previous_devices.h"

// Whether the request has few enough ranks.
bool solve_small_applies(const struct state *state);
// Improves on the plan in the state if there is one, and otherwise looks for one. The answer is the
// optimum for up to 8 ranks on up to 16 GPUs. Beyond that, the search has a budget.
enum find_outcome solve_small(struct state *state, const struct previous_plan *previous);

// Solves a small request as a whole, with the exact search.
#pragma once

#include "engine/solver/former.h"
#include "engine/solver/search.h"

// Whether the request has few enough ranks.
bool polish_applies(const struct state *state);
// Improves on the plan in the state if it is `placed`, and otherwise looks for one. The answer is
// the optimum for up to 8 ranks on up to 16 GPUs; past that, the search has a budget.
enum outcome polish_plan(struct state *state, const struct formers *formers, bool placed);

// Soft placement: a plan for a request that does not fit as it is, with all that it gave up listed.
#pragma once

#include "engine/solver/solve.h"

// The plan's `relaxed` gets only what this gave up.
bool soften_solve(struct arena *arena, const struct solve_input *input, struct plan *plan);

// Step 3: soft placement. It finds a plan for a request that does not fit as it is, and lists every
// rule that the plan gave up.
#pragma once

#include "engine/solver/model/input.h"

// Returns whether there is a plan, whose `relaxed` has only what this step gave up. Either way,
// `*relaxed` becomes the problem without the rules that were given up, and lives in `scratch`.
bool relax_plan(struct arena *arena, struct arena *scratch, const struct solve_input *input,
                struct plan *plan, const struct problem **relaxed);

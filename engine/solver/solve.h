// Finds the best plan. The same inputs give the same plan on every machine.
#pragma once

#include "engine/solver/model/input.h"

// Fails with STATUS_NO_PLAN. It fails with STATUS_SYSTEM if the plan that it made is not valid,
// which is a defect in the solver.
bool solve(struct arena *arena, const struct solve_input *input, struct plan *plan,
           struct error *error);

// Step 2: improves a whole plan by the order of preferences: the fewest ranks moved, the best
// score, and then the cluster's host order.
#pragma once

#include "engine/solver/find/find.h"

// Improves the plan that was found, and returns it as a plan of the input's request, in `arena`.
// Its `cost` is not filled in. The usage is left as it was before the plan was found.
struct plan improve_plan(struct arena *arena, const struct solve_input *input,
                         const struct find_result *found);

// Step 4: says why a request was refused, who holds what is missing, and what would fit.
#pragma once

#include "engine/solver/find/find.h"

// `found` is the failed search of the input's problem, and `relaxed` is that problem without the
// rules that soft placement may give up. Without `input->explain` it gives only the cause. Returns
// false.
bool explain_refusal(const struct solve_input *input, const struct problem *relaxed,
                     const struct find_result *found, struct error *error);

// Says why a request was refused: the rule that binds, who holds what is missing, and what would
// fit.
#pragma once

#include "engine/solver/attempt.h"

// Without `input->explain`, gives only the first. Returns false.
bool explain_refusal(const struct solve_input *input, const struct attempt *attempt,
                     struct error *error);

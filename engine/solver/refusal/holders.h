// Who has what a refused request lacks.
#pragma once

#include "engine/solver/attempt.h"

// Adds notes to the error.
void holders_note(const struct solve_input *input, const struct attempt *attempt,
                  struct error *error);

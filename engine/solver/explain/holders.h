// Names the placements and drains that have what a refused request lacks.
#pragma once

#include "engine/solver/find/find.h"

// Adds notes to the error.
void holders_note(const struct solve_input *input, const struct find_result *found,
                  struct error *error);

// The notes of a refusal: which placements and drains have what the request lacks, or else why even
// an empty cluster would lack it.
#pragma once

#include "engine/solver/find/find.h"

void notes_add(const struct solve_input *input, const struct find_result *found,
               struct error *error);

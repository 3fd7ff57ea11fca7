// Changes to a refused request that have been tried and fit.
#pragma once

#include "engine/solver/attempt.h"

struct change {
    const char *text; // "dp: 14", "leaving out `model`"
    uint32_t job;     // or NO_JOB
    double kept;      // the part of what was asked that remains
};

struct changes {
    LIST_FIELDS(struct change);
};

// Each changes one key of one job. The smallest come first.
struct changes changes_find(struct arena *arena, const struct solve_input *input,
                            const struct attempt *attempt);

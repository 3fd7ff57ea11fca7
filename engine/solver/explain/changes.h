// Changes to a refused request that have been tried and fit.
#pragma once

#include "engine/solver/find/find.h"

struct request_change {
    const char *text; // "dp: 14", "leaving out `model`"
    uint32_t job;     // or NO_JOB
    double kept;      // the part of what was asked that remains
};

struct request_changes {
    LIST_FIELDS(struct request_change);
};

// Each changes one key of one job, or leaves out one rule. Those that keep the most come first.
struct request_changes changes_find(struct arena *arena, const struct solve_input *input,
                                    const struct find_result *found);

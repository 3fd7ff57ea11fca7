// One problem, with every rule in it hard: runs the strategies from the quickest to the surest.
#pragma once

#include "engine/solver/search.h"
#include "engine/solver/shortage.h"
#include "engine/solver/solve.h"

struct attempt {
    enum outcome outcome;
    struct plan plan; // if placed
    bool counted;     // that it is impossible, so that `shortage` says why
    struct shortage shortage;
    uint64_t work;
};

// With no arena there is no plan. Unless `thorough`, it only matters whether a plan exists.
// `problem` replaces that of the input.
struct attempt attempt_problem(struct arena *arena, const struct solve_input *input,
                               const struct problem *problem, bool thorough);

// The work that a series of attempts, such as a search for a change that fits, may take.
uint64_t attempt_allowance(const struct problem *problem);
// Whether a plan is found, with the work taken off `*allowance`. With none left it is not tried.
bool attempt_fits(const struct solve_input *input, const struct problem *problem,
                  uint64_t *allowance);

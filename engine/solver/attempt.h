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
};

// Unless `thorough`, it only matters whether a plan exists. `problem` replaces that of the input.
struct attempt attempt_problem(struct arena *arena, const struct solve_input *input,
                               const struct problem *problem, bool thorough);
// The same, for the outcome alone.
bool attempt_fits(const struct solve_input *input, const struct problem *problem);
// About the work of one attempt, in ranks and hosts.
uint64_t attempt_size(const struct problem *problem);

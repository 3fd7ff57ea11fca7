// Finds the best plan. The same inputs give the same plan on every machine.
#pragma once

#include "engine/problem.h"
#include "engine/rank_map.h"

struct packer;

struct solve_input {
    const struct problem *problem;
    struct usage *usage;             // without `previous`; worked in, and left as it was
    struct packer *room;             // over `usage`; breaks ties between plans of equal cost
    const struct rank_map *previous; // the placement that this one replaces, or NULL
    bool explain;                    // on refusal, search for the cause and for a change that fits
    struct strings *trace;           // if set, it gets a line for each step, in the arena
};

// Fails with STATUS_NO_PLAN.
bool solve(struct arena *arena, const struct solve_input *input, struct plan *plan,
           struct error *error);

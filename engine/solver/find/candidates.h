// Keeps the best of several placements of one replica. The latest one stays in the state until
// another is to be tried, so that a replica with only one is never scored or placed twice.
#pragma once

#include "engine/solver/model/state.h"

// Set the first two or three fields, and leave the rest zero.
struct candidates {
    struct state *state;
    struct rank_ref replica;
    bool later_wins_ties;
    const char *latest; // the strategy that made the placement in the state; NULL if there is none
    const char *best;   // likewise for the best of the earlier ones, which the fields below keep
    struct score score;
    struct device *devices;
    struct arena arena;
};

// Takes the latest placement out of the state, if there is one, and returns its score.
struct score candidates_set_aside(struct candidates *candidates);
// Leaves the best placement in the state, and frees the rest. Returns false if there was none.
bool candidates_finish(struct candidates *candidates);

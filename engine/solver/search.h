// Depth-first search for any valid devices, of any number of seats under any rules. It tries the
// hosts nearest to a seat's placed neighbours first, so its first answer is a good greedy one, and
// it backtracks, so with enough steps it finds one if there is one.
#pragma once

#include "engine/solver/state.h"

enum outcome { OUTCOME_PLACED, OUTCOME_IMPOSSIBLE, OUTCOME_GAVE_UP };

struct search_task {
    struct seat *seats; // unplaced, with each block in one piece; they get reordered
    size_t count;
    struct region region;
    uint32_t home;  // a host to stay near where neighbours do not decide, or NO_HOST
    uint64_t steps; // beyond those that a run with no backtracking may need
};

// Places all the seats or none.
enum outcome search_place(struct state *state, const struct search_task *task);

// Adds a replica's unplaced seats in an order that suits the search.
void search_add_replica(struct arena *arena, const struct state *state, struct crew *crew,
                        uint32_t replica, struct seats *seats);
// Whether rules single the seat out from the other ranks of its crew, or pin it.
bool search_is_special(const struct state *state, struct seat seat);

// Depth-first search for valid devices, for any ranks under any rules. It tries the hosts nearest
// to a rank's placed neighbours first, so its first answer is a good greedy one. It backtracks, so
// with enough steps it finds an answer if there is one.
#pragma once

#include "engine/solver/model/state.h"

enum find_outcome { OUTCOME_PLACED, OUTCOME_IMPOSSIBLE, OUTCOME_GAVE_UP };

// Places all the ranks in the region, or none. They are unplaced, and listed with each block in one
// piece. `home` is a host to stay near, or NO_HOST. `steps` is the budget for backtracking, on top
// of what a search without any may need.
enum find_outcome backtrack_place(struct state *state, struct rank_refs refs, struct region region,
                                  uint32_t home, uint64_t steps);

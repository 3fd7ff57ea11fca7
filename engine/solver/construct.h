// Places a request one replica after another, the hardest jobs first.
#pragma once

#include "engine/solver/state.h"

// Places every replica that is not placed yet, or none of them. On failure `*stuck` is the crew
// that found no room; one that is given there goes first.
bool construct_plan(struct state *state, bool thorough, const struct crew **stuck);

// Places a request one replica after another, the hardest jobs first.
#pragma once

#include "engine/solver/model/state.h"

// Places every replica that is not placed yet, or none of them. On failure, `*stuck` is the group
// that did not fit. A group that is passed in there goes first.
bool place_jobs(struct state *state, bool thorough, const struct job_group **stuck);

// Adapts a sketch, laid out as if no rule singled out any task, to the rules that do.
#pragma once

#include "engine/solver/former.h"

// Turns the mesh's rings until the first special rank is on or next to `home`, which costs nothing,
// and then lets the other special ranks trade hosts and GPUs. The result need not be valid.
void align_sketch(const struct state *state, struct former *sketch, uint32_t home);
// The first rank that only some hosts may take; the number of ranks if there is none.
uint32_t align_anchor_rank(const struct state *state, struct crew *crew, uint32_t replica);

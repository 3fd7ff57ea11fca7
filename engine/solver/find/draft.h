// A draft is a replica that was tiled as if no rule singled out any of its tasks. If task 77 must
// be on n99, the draft is tiled around n99, and its rings are turned until task 77 is there.
// Turning costs nothing. Repair then moves whatever still breaks a rule.
#pragma once

#include "engine/solver/model/previous_devices.h"

// The host to tile around, for the first special rank that only some hosts may take: where it is
// placed, or else its host with the most open GPUs. NO_HOST if there is no such rank.
uint32_t draft_home(const struct state *state, struct rank_ref replica);
// Turns the rings until that rank is on or next to `home`, and then swaps hosts for the other
// special ranks. The result need not be valid.
void draft_adapt(const struct state *state, struct previous_devices *draft, uint32_t home);

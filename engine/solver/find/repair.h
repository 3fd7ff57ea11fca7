// Places replicas so that as many ranks as possible stay where they were.
//
// First every rank that can keep its device does. Ranks that shared a lost host then look for a new
// one together. If a rule leaves them none, ever larger blocks around them are moved, or other
// blocks are moved out of their way. A special rank is one that state_is_special picks out, such as
// a pinned one.
#pragma once

#include "engine/solver/model/previous_devices.h"

enum repair_style {
    REPAIR_KEEP_FIRST,
    REPAIR_SPECIAL_FIRST, // special ranks, and their blocks, choose before other ranks stay
    REPAIR_PARTLY,        // a replica that cannot be completed is left unplaced, and is no failure
};

// Places all these replicas, which must be unplaced, or none.
bool repair_place(struct state *state, const struct previous_plan *previous, struct region region,
                  enum repair_style style);

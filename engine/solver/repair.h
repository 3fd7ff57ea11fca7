// Places replicas so that as many ranks as can be stay where they were.
#pragma once

#include "engine/solver/former.h"

enum repair_style {
    REPAIR_KEEP_FIRST,
    REPAIR_SPECIAL_FIRST, // ranks that rules single out, and their blocks, choose before others
                          // stay
    REPAIR_WHAT_CAN_BE, // a replica that cannot be completed is left unplaced, which is no failure
};

// Places all these replicas, which must be unplaced, or none.
bool repair_place(struct state *state, const struct formers *formers, struct region region,
                  enum repair_style style);

// A placement, with what its summary and its page show beside it.
#pragma once

#include "engine/placement.h"

struct placement_view {
    const struct placement *placement;
    // The holds and drains in the plan's cluster, without this placement's own; NULL if unknown.
    // Only the summary and the page show them.
    const struct usage *others;
    int64_t now; // lets the summary say how long a hold has left; 0 if unknown
    // For the commands that the summary suggests: the words to repeat after `dpengine plan` to
    // record a dry run, and the value of --db. Both are as typed, and empty or NULL if not given.
    struct strings plan_arguments;
    const char *db;
};

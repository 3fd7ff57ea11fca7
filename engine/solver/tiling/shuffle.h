// Looks for better places to cut an order of pieces. Which rack comes next, and which has the
// slack, decides whether the cuts fall where rings and strips end.
#pragma once

#include "engine/solver/tiling/sites.h"

struct shuffle {
    const struct pieces *pieces;
    const uint32_t *order;
    const struct site *children;
    uint32_t child_count, unit; // segments stay multiples of the unit
    struct cut_meter *meter;
};

// Reorders, resizes and reassigns the segments, which cut `cut` now. Returns what they cut after.
double shuffle_segments(const struct shuffle *shuffle, struct segments *segments, double cut);

// Tells apart choices of equal cost by the room that they leave.
#pragma once

#include "engine/solver/state.h"

struct leftover {
    int64_t loss;                  // of worth, over the hosts used
    uint64_t open[MAX_LEVELS + 1]; // GPUs left in the hosts used, then in their racks, and so on
};

// With the few seats placed. They are lifted meanwhile, to see what their hosts were worth.
struct leftover leftover_measure(struct state *state, const struct seat *seats, uint32_t count);
// Negative if `a` is better: it loses less, or else is the tighter fit.
int leftover_compare(const struct leftover *a, const struct leftover *b);

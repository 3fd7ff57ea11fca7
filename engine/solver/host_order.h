// Jobs are placed hardest first, which leaves them on a rack's hosts in no particular order.
#pragma once

#include "engine/problem.h"

// Trades hosts that nothing tells apart, so that the request's ranks meet them in the cluster's
// order. `usage` is without the plan.
void host_order_restore(const struct problem *problem, const struct usage *usage,
                        struct plan *plan);

// The figures that reports show of a plan.
#pragma once

#include "engine/score/cost.h"

struct plan_results {
    struct plan_hops hops;
};

struct plan_results plan_results(struct arena *arena, const struct plan *plan);

#include "engine/results.h"

struct plan_results plan_results(struct arena *arena, const struct plan *plan)
{
    return (struct plan_results){cost_hops(arena, plan)};
}

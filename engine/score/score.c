#include "engine/score/score.h"

#include "base/units.h"
#include "engine/score/cost.h"
#include "engine/score/distance.h"

void score_add_replica(struct score *score, const struct cluster *cluster, const struct job *job,
                       const struct device *devices)
{
    score->cost += cost_of_replica(cluster, job, devices);
}

struct score score_of_plan(const struct plan *plan)
{
    return (struct score){cost_of_plan(plan)};
}

int score_compare(struct score a, struct score b)
{
    return (a.cost > b.cost) - (a.cost < b.cost);
}

bool score_is_unbeatable(struct score score, const struct traffic *traffic, bool on_gpus)
{
    // Ranks on GPUs are at best joined by NVLink. Ranks on CPUs can all share one.
    return (double)score.cost + traffic->rounding <= traffic->total * DISTANCE_NVLINK * on_gpus;
}

const char *score_text(struct arena *arena, struct score score)
{
    return text_format(arena, "cost %s", units_count(arena, score.cost));
}

#include "engine/score/score.h"

#include "base/units.h"
#include "engine/score/cost.h"
#include "engine/score/distance.h"
#include "engine/score/time.h"

void score_add_replica(struct score *score, const struct cluster *cluster, const struct job *job,
                       const struct device *devices)
{
    score->cost += cost_of_replica(cluster, job, devices);
}

struct score score_of_plan(const struct plan *plan)
{
    struct arena scratch = {0};
    struct score score = {cost_of_plan(plan), time_of_plan(&scratch, plan).seconds};
    arena_free(&scratch);
    return score;
}

int score_compare(struct score a, struct score b)
{
    if (time_is_less(a.time, b.time) || time_is_less(b.time, a.time))
        return a.time < b.time ? -1 : 1;
    return (a.cost > b.cost) - (a.cost < b.cost);
}

bool score_is_unbeatable(struct score score, const struct traffic *traffic, bool on_gpus)
{
    // Ranks on GPUs are at best joined by NVLink. Ranks on CPUs can all share one.
    return (double)score.cost + traffic->rounding <= traffic->total * DISTANCE_NVLINK * on_gpus;
}

const char *score_text(struct arena *arena, struct score score)
{
    const char *time =
        score.time > 0 ? text_format(arena, "%s s, ", units_real(arena, score.time, 4)) : "";
    return text_format(arena, "%scost %s", time, units_count(arena, score.cost));
}

#include "engine/results.h"

struct plan_results plan_results(struct arena *arena, const struct plan *plan)
{
    struct plan_results results = {.hops = cost_hops(arena, plan)};
    LIST_EACH (job, &plan->request->jobs)
        LIST_EACH (tensor, &job->tensors)
            LIST_ADD(
                arena, &results.tensors,
                (struct tensor_result){job, tensor, tensor_shard(tensor, job->meshes.items, 0)});
    return results;
}

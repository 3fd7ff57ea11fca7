#include "engine/packing/room.h"

struct demands demands_of_plan(struct arena *arena, const struct plan *plan)
{
    struct demands demands = {0};
    for (uint32_t j = 0; j < plan->request->jobs.count; j++) {
        const struct job *job = &plan->request->jobs.items[j];
        if (job->colocate_with != NO_JOB)
            continue;
        struct demand demand = {.cpus = job->cpus,
                                .host_memory = job->host_memory,
                                .tasks = job->replicas * job->tasks};
        if (plan->jobs[j].devices[0].physical != NO_GPU) {
            struct gpu_claim claim = plan_gpu_claim(plan, j, 0, &GPU_UNKNOWN);
            demand.gpus = job->devices_per_task;
            demand.share = claim.share;
            demand.memory = claim.memory;
            demand.models = job->models;
        }
        LIST_ADD(arena, &demands, demand);
    }
    return demands;
}

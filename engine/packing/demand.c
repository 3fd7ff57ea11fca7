#include "engine/packing/demand.h"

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
            struct gpu_amount amount = plan_gpu_amount(plan, j, 0, &GPU_UNKNOWN);
            demand.gpus = job->devices_per_task;
            demand.share = amount.share;
            demand.memory = amount.memory;
            demand.models = job->models;
        }
        LIST_ADD(arena, &demands, demand);
    }
    return demands;
}

const struct request *demand_request(struct arena *arena, const char *name,
                                     const struct demand *demand)
{
    struct job job = job_plain(arena, name, demand->tasks, MAX(demand->gpus, 1));
    job.constraint.device.type = (struct name_word){demand->gpus ? "GPU" : "CPU", 3};
    job.share = demand->share == WHOLE_GPU ? 0 : demand->share;
    job.memory = demand->memory;
    job.models = demand->models;
    job.cpus = demand->cpus;
    job.host_memory = demand->host_memory;
    struct request *request = NEW(arena, struct request);
    request->name = job.name;
    request->jobs.items = COPY_ARRAY(arena, &job, 1);
    request->jobs.count = request->jobs.capacity = 1;
    return request;
}

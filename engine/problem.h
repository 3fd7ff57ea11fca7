// A request set against a cluster: rules merged, and names turned into indices.
#pragma once

#include "engine/host_set.h"
#include "engine/plan.h"
#include "engine/scope.h"

#define ANY_GPU (-1)

// What is left for a task once its job and the rules that match it are merged.
struct task_class {
    bool on_cpu;
    int32_t pinned_id;     // a logical id, or ANY_GPU
    struct host_set hosts; // narrowed by `labels` too
};

// Whether the device has the class's type and id. Its host is not looked at.
static inline bool task_class_takes(const struct task_class *class, struct device device)
{
    return class->on_cpu == (device.physical == NO_GPU) &&
           (class->pinned_id == ANY_GPU || class->pinned_id == device.logical);
}

static inline struct task_class task_class_unpinned(const struct task_class *class)
{
    return (struct task_class){class->on_cpu, ANY_GPU, class->hosts};
}

struct problem_job {
    LIST(struct task_class) classes;
    uint32_t *class_of_task; // at replica x tasks + task; NULL if all have the first class
    uint32_t commonest_class;
    bool all_on_cpu;       // so its own `within: nvlink` rules do not apply
    uint32_t spread_limit; // replicas that may touch one domain: 1 unless relaxed
};

struct problem {
    const struct request *request;
    const struct cluster *cluster;
    struct gpu_list *usable; // for each kind of host, after visibility and `gpus:`
    struct problem_job *jobs;
    struct relaxations relaxed; // given up in merging, whatever is free
    struct strings notices;
};

// Fails with STATUS_INPUT where the request contradicts itself or names what the cluster lacks,
// and with STATUS_NO_PLAN where no host could ever serve. The result serves any number of solves.
struct problem *problem_new(struct arena *arena, const struct request *request,
                            const struct cluster *cluster, struct error *error);

// Merges a job's equal classes, drops those that no task has, and sums up the rest.
void problem_job_tidy(struct arena *arena, struct problem_job *own, const struct job *job);

// Names `count` of a job's tasks in a message; `first` is replica x tasks + task.
const char *problem_describe_tasks(struct arena *arena, const struct job *job, uint32_t first,
                                   uint32_t count);

// Whether the GPU's model, and its memory being stated, suit a job and those colocated with it.
bool problem_gpu_suits(const struct plan *plan, uint32_t job, uint32_t rank, const struct gpu *gpu);

static inline struct gpu_list problem_usable(const struct problem *problem, uint32_t host)
{
    return problem->usable[problem->cluster->hosts.items[host].kind];
}

static inline const struct task_class *problem_class(const struct problem *problem, uint32_t job,
                                                     uint32_t replica, uint32_t rank)
{
    const struct problem_job *own = &problem->jobs[job];
    if (!own->class_of_task)
        return own->classes.items;
    const struct job *asked = &problem->request->jobs.items[job];
    return &own->classes
                .items[own->class_of_task[replica * asked->tasks + rank / asked->devices_per_task]];
}

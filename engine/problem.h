// A request set against a cluster: rules merged, and names turned into indices.
#pragma once

#include "engine/gpu_class.h"
#include "engine/host_set.h"
#include "engine/plan.h"
#include "engine/scope.h"
#include "engine/whole_hosts.h"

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
    // Each host of a replica has exactly so many consecutive tasks of it; 0 if there is no rule.
    uint32_t host_tasks;
    // In its place, a number or 0 for each replica; NULL unless a repair's replicas differ in that.
    const uint32_t *host_tasks_of_replica;
    const struct whole_hosts *whole_hosts; // NULL unless the hosts decide that number
    bool names_instances;                  // its `model` asks for MIG instances
};

static inline uint32_t problem_host_tasks(const struct problem_job *own, uint32_t replica)
{
    return own->host_tasks_of_replica ? own->host_tasks_of_replica[replica] : own->host_tasks;
}

struct problem {
    const struct request *request;
    const struct cluster *cluster;
    struct gpu_list *usable; // for each kind of host, after visibility and `gpus:`
    struct problem_job *jobs;
    struct relaxations relaxed; // given up in merging, whatever is free
    struct strings notices;
    const uint8_t *const *gpu_classes; // see gpu_classes_new
    uint64_t most_on_lesser;           // ranks on lesser GPUs; NO_LIMIT until the solver lowers it
    // A replay numbers its sizes of job from 1, so that a packer knows one again. Otherwise 0.
    uint32_t size;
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

// A copy whose jobs' entries may be changed. It shares everything else.
struct problem *problem_copy(struct arena *arena, const struct problem *problem);

// Whether the GPU suits a job and those colocated with it.
bool problem_gpu_suits(const struct plan *plan, uint32_t job, uint32_t rank, const struct gpu *gpu);

// Whether the two surely suit the same jobs. Matching a model is slow, and this is not.
static inline bool gpus_suit_alike(const struct gpu *a, const struct gpu *b)
{
    return a->model == b->model && !a->memory == !b->memory &&
           (a->mig_parent == NO_GPU) == (b->mig_parent == NO_GPU);
}

static inline enum gpu_class problem_gpu_class(const struct problem *problem, struct device device)
{
    if (!problem->gpu_classes || device.physical == NO_GPU)
        return GPU_ORDINARY;
    return problem->gpu_classes[problem->cluster->hosts.items[device.host].kind][device.physical];
}

// Whether a device that suits the job is a MIG instance or a display card that it did not name.
static inline bool problem_is_lesser(const struct problem *problem, uint32_t job,
                                     struct device device)
{
    enum gpu_class class = problem_gpu_class(problem, device);
    return class == GPU_INSTANCE
               ? !problem->jobs[job].names_instances
               : class == GPU_DISPLAY && !problem->request->jobs.items[job].models.count;
}

// The replica of the job's `near` job that one of its own lies with.
static inline uint32_t near_replica(const struct request *request, const struct job *job,
                                    uint32_t replica)
{
    return replica % request->jobs.items[job->near].replicas;
}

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

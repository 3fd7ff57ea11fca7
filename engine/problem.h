// A request set against a cluster: rules merged, and names turned into indices.
#pragma once

#include "engine/plan.h"

#define ANY_GPU (-1)

// Ascending host indices. With `all` set it is every host, and the list is not used.
struct host_set {
    bool all;
    const uint32_t *hosts;
    uint32_t count;
};

// What is left for a task once its job and the rules that match it are merged.
struct task_class {
    bool on_cpu;
    int32_t pinned_id;     // a logical id, or ANY_GPU
    struct host_set hosts; // narrowed by `labels` too
};

// A domain rule's level: a depth in the switch tree, or one of these.
enum { SCOPE_NONE = 0, SCOPE_HOST = MAX_LEVELS + 1, SCOPE_NVLINK };

struct problem_job {
    LIST(struct task_class) classes;
    uint32_t *class_of_task; // at replica x tasks + task; NULL if all have the first class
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

// Whether the GPU's model, and its memory being stated, suit a job and those colocated with it.
bool problem_gpu_suits(const struct plan *plan, uint32_t job, uint32_t rank, const struct gpu *gpu);
bool host_set_has(const struct host_set *set, uint32_t host);

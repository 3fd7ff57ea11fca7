// The one builder of the variables that a task starts with.
#pragma once

#include "report/tasks.h"

// Linux starts no program that has a longer argument or variable.
#define LONGEST_VARIABLE 131072

enum variable {
    VARIABLE_CUDA_VISIBLE_DEVICES,
    VARIABLE_CUDA_DEVICE_ORDER,
    VARIABLE_RANK,
    VARIABLE_WORLD_SIZE,
    VARIABLE_LOCAL_RANK,
    VARIABLE_LOCAL_WORLD_SIZE,
    VARIABLE_GROUP_RANK,
    VARIABLE_NODE_RANK,
    VARIABLE_GROUP_WORLD_SIZE,
    VARIABLE_TORCHELASTIC_RUN_ID,
    VARIABLE_MASTER_ADDR,
    VARIABLE_MASTER_PORT,
    VARIABLE_DPENGINE_PLACEMENT,
    VARIABLE_DPENGINE_JOB,
    VARIABLE_DPENGINE_REPLICA,
    VARIABLE_DPENGINE_GPU_UUIDS,
    VARIABLE_DPENGINE_NIC,
    VARIABLE_DPENGINE_CPUS,
    VARIABLE_TF_CONFIG,
    VARIABLE_JAX_COORDINATOR_ADDRESS,
    VARIABLE_JAX_LOCAL_DEVICE_IDS,
    VARIABLE_COUNT,
};

const char *variable_name(enum variable variable);
// Whether dpengine sets this variable for that framework, so that a job's `env` may not.
bool variable_is_ours(const char *name, enum framework framework);
// The names under the job's `env` that are the user's to set.
struct strings variables_of_user(struct arena *arena, const struct job *job,
                                 enum framework framework);

// Whether CUDA, in PCI order, surely counts the GPU as nvidia-smi does. A MIG instance has only its
// UUID, and drivers differ in how they count a partitioned GPU, so in the indices after one.
bool gpu_has_cuda_index(const struct gpu_set *gpus, uint32_t physical);

// Set the first group of fields, leave the rest zero, and use it for any number of tasks.
struct environment {
    struct arena *arena;
    const struct tasks *tasks;
    bool from_gpus_option; // `run --gpus`: no ranks and no address, since the command may be a
                           // launcher
    // Each group has a container that shows its GPUs alone, numbered from 0, and is not known to be
    // near any CPU or NIC.
    bool in_container;
    // Appends the name under which a task is reached. If NULL, that is its host's name.
    void (*add_address)(const void *context, const struct task *task, struct text *text);
    const void *context;
    struct strings given; // with --env, as NAME or NAME=VALUE; see orders_check_given
    uint32_t attempt;     // of the task that a run starts next

    // Of the task that was built last; NULL where it does not get the variable.
    const char *values[VARIABLE_COUNT];

    struct text texts[VARIABLE_COUNT];
    uint32_t cached_group;      // whose GPUs CUDA_VISIBLE_DEVICES lists, plus one
    bool knows_uuids;           // of all the GPUs in that list
    uint32_t cached_tf_replica; // whose "cluster" TF_CONFIG begins with, plus one
    size_t tf_cluster_bytes;    // the length of that "cluster"
};

void environment_build(struct environment *environment, const struct task *task);
// Fails if the tasks could not be started with what they would get. Call it before building any.
bool environment_fits(const struct environment *environment, struct error *error);
// Appends the name under which a task is reached.
void environment_add_address(const struct environment *environment, const struct task *task,
                             struct text *text);
// The "cluster" of TF_CONFIG for one replica number: {"worker":["host:port",...],...}.
void environment_add_tf_cluster(const struct environment *environment, uint32_t replica,
                                struct text *text);

// What a user asks for, valid in itself but not yet set against any cluster.
#pragma once

#include "engine/cluster.h"
#include "engine/name.h"
#include "engine/tensor.h"

#define NO_JOB UINT32_MAX
#define WHOLE_GPU 1000 // shares are in thousandths
#define MAX_RESTARTS 1000000

// The narrowing that a job or a rule applies to its tasks.
struct constraint {
    struct device_name device; // DEVICE_NAME_ANY if not given
    struct place device_place;
    struct strings hosts; // host lists, not yet expanded; none means any host
    struct place hosts_place;
};

struct job {
    const char *name;
    struct place place;
    uint32_t replicas, tasks, devices_per_task;
    uint32_t ranks;    // of one replica
    bool states_tasks; // beside a mesh, so that the two must agree; it is not stored
    struct constraint constraint;

    struct strings models;  // alternatives
    uint64_t memory;        // per device, tensors aside; 0 if not given
    uint64_t shard_memory;  // per device: the largest shard of each tensor, summed
    uint32_t share;         // 0 if not given, which holds a whole GPU
    struct place gpu_place; // of `model`, `memory` or `share`
    uint64_t cpus;          // per task, in thousandths
    uint64_t host_memory;   // per task
    struct pairs labels;
    uint32_t max_tasks_per_host; // 0 if not given
    uint32_t tasks_per_host;     // exactly so many consecutive tasks of a replica; 0 if not given
    bool whole_hosts;            // likewise, but as many as fill a host's GPUs

    struct domain_rule within, spread, near_within;
    uint32_t near;          // a job's index, or NO_JOB
    uint32_t colocate_with; // likewise; never a job that is itself colocated
    struct place colocate_place;
    bool time_shared;

    LIST(struct mesh) meshes; // never empty: a job that gives none has one axis, d0
    LIST(struct tensor) tensors;
    // Of a `workload`, and else 0: the whole model's parameters, and the most memory that they,
    // their gradients and the optimiser's state take on one rank.
    uint64_t parameters, state_bytes;

    struct strings command; // an argument vector; a command written as one string is `sh -c` it
    struct pairs env;
    bool service;
};

struct rule {
    struct device_name match;
    struct place match_place;
    struct constraint constraint;
};

enum soft { SOFT_DEVICE = 1, SOFT_SPREAD = 2, SOFT_WITHIN = 4 };
enum framework { FRAMEWORK_PYTORCH, FRAMEWORK_TENSORFLOW, FRAMEWORK_JAX };

// The `gpus:` key. All zeros is `all`.
struct gpu_selection {
    bool listed; // `none` is an empty list
    LIST(uint32_t) positions;
    struct place place;
};

// How `run` looks after the tasks. Each is 0 or NULL if not given.
struct run_rules {
    uint32_t restarts, spares;
    int64_t time_seconds; // NO_TIME_LIMIT for `none`, which planner_open turns into 0
    int64_t hang_after_seconds;
    const char *progress; // a POSIX extended regular expression
    const char *log_dir;
    const char *on_drain;       // a shell command
    const char *terminal_ranks; // a number list
    const char *pairs;          // a shell command
    struct strings srun_options;
};

struct request {
    const char *name;
    unsigned soft; // enum soft bits
    struct gpu_selection gpus;
    int64_t hold_seconds; // 0 if not given, and NO_TIME_LIMIT for `none`
    struct domain_rule within;
    enum framework framework;
    LIST(struct job) jobs;
    LIST(struct rule) rules;
    struct run_rules run;
};

// One replica of `tasks` tasks, with its one mesh axis and every other key at its default.
struct job job_plain(struct arena *arena, const char *name, uint32_t tasks,
                     uint32_t devices_per_task);
// Stands in for a secret in all that is stored.
#define WITHHELD "<withheld>"

// The values under `env`, by their addresses, since a YAML alias of one is that very string.
struct map request_secrets(struct arena *arena, const struct request *request);
bool request_is_secret(const struct map *secrets, const char *text);

// A copy whose jobs, meshes and axes may be changed. It shares everything else.
struct request *request_copy(struct arena *arena, const struct request *request);

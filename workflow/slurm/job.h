// What `scontrol show job --details` says that a job has.
#pragma once

#include "base/error.h"
#include "engine/gpus.h"
#include "os/timed_child.h"

// Of each of some hosts.
struct slurm_host_amount {
    struct strings hosts;
    uint64_t cpus, memory; // in thousandths and bytes; 0 where it is not said
    LIST(uint8_t) gpus;    // as Slurm numbers a host's GPUs
};

struct slurm_job {
    bool running;
    bool gpus_by_host; // any GPUs were requested per host, not in total or per task
    int64_t ends_at;   // 0 without a time limit
    LIST(struct slurm_host_amount) shares;
};

// `scontrol --details show WHAT [WHICH]`, ready to be run.
struct timed_child scontrol_show(struct arena *arena, const char *what, const char *which);
// Reads what scontrol_show printed of a job. The text may describe other jobs too, as
// it does for the first of an array.
bool slurm_job_parse(struct arena *arena, const char *text, const char *id, struct slurm_job *job,
                     struct error *error);

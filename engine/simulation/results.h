// What happened to the jobs and the cluster in a simulation.
#pragma once

#include "engine/score/cost.h"
#include "engine/simulation/trace.h"

enum { TIMELINE_STEPS = 60 };

enum fate { FATE_WAITING, FATE_PLACED, FATE_DROPPED, FATE_NEVER_FITS, FATE_COUNT };

struct job_result {
    enum fate fate;
    int64_t start; // this and the rest are for a job that was placed
    uint64_t cost;
    const struct device *devices; // by rank; NULL unless they were to be kept
};

// The first two are parts of all GPU capacity.
struct reading {
    double allocated, stranded;
    double waiting; // jobs
};

static inline void reading_add(struct reading *sum, const struct reading *reading, double weight)
{
    sum->allocated += reading->allocated * weight;
    sum->stranded += reading->stranded * weight;
    sum->waiting += reading->waiting * weight;
}

struct simulation {
    const struct trace *trace;
    const struct cluster *cluster;
    uint64_t gpus;
    struct job_result *jobs; // in the trace's order
    size_t fates[FATE_COUNT];
    // The first job that could never fit, and why.
    const struct trace_job *misfit;
    const char *misfit_reason;
    // If the solver failed with STATUS_SYSTEM, its message. The replay then stopped early, and the
    // results must not be shown.
    const char *failure;

    int64_t began, ended; // the first submit, and the last event of any sort
    struct reading last, mean, peak;
    // Means over equal steps of time or, where no time passed, of the jobs offered.
    struct reading timeline[TIMELINE_STEPS];
    struct {
        size_t jobs; // that started later than they were submitted
        double mean;
        int64_t median, p95, longest;
    } wait; // over the jobs placed

    uint64_t cost;
    size_t reach[MAX_TIERS]; // the jobs placed on several GPUs, by their longest hop
};

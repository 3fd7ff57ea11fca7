// Replays a trace through the solver, on a cluster that starts empty.
#pragma once

#include "engine/simulation/results.h"

struct simulate_options {
    bool drop; // a job that does not fit is dropped; otherwise it and all after it wait
    bool keep_devices;
    void (*progress)(void *observer, size_t jobs_done); // may be NULL
    void *observer;
};

struct simulation simulate(struct arena *arena, const struct trace *trace,
                           const struct cluster *cluster, const struct simulate_options *options);

// Measures a cluster's allocated and stranded GPU capacity through a simulation.
//
// Stranded capacity is what is free on the hosts in use, but out of reach of a GPU job drawn from
// the trace: the free shares are too small or too few for its task, or the host lacks CPUs or
// memory.
#pragma once

#include "engine/simulation/results.h"

struct metrics;

// `usage` starts empty. The metrics must be told of every change to it.
struct metrics *metrics_new(struct arena *arena, const struct simulation *simulation,
                            const struct usage *usage);
void metrics_host_changed(struct metrics *metrics, uint32_t host);
// Records the figures that hold from `now` on.
void metrics_read(struct metrics *metrics, int64_t now, size_t waiting);
// Fills in the span, the readings and the waits, once the jobs have their fates.
void metrics_sum_up(const struct metrics *metrics, struct simulation *simulation);

// Measures a cluster's allocated and stranded GPU capacity through a simulation.
//
// Stranded capacity is what is free on the hosts in use, but out of reach of a GPU job drawn from
// the trace: the holes are too small or too few for its task, or the host lacks CPUs or memory.
#pragma once

#include "engine/simulation/simulate.h"

struct gauge;

// `usage` is empty now. The gauge must be told of every change to it.
struct gauge *gauge_new(struct arena *arena, const struct simulation *simulation,
                        const struct usage *usage);
void gauge_host_changed(struct gauge *gauge, uint32_t host);
// Notes how things stand from now on.
void gauge_read(struct gauge *gauge, int64_t now, size_t waiting);
// Fills in the span, the readings and the waits, once the jobs have their fates.
void gauge_sum_up(const struct gauge *gauge, struct simulation *simulation);

// Starting a worker, and how long it may take.
#pragma once

#include "os/timed_child.h"

// How long a worker may go without a message. DPENGINE_GPU_TIMEOUT sets both.
struct worker_timeouts {
    uint32_t starting_ms, working_ms;
};

bool worker_timeouts_read(struct worker_timeouts *timeouts, struct error *error);
// `dpengine worker MODE`, ready to run, with the deadline for starting.
struct timed_child worker_child(struct arena *arena, const char *mode,
                                struct worker_timeouts timeouts);

// What `dpengine worker` does. Only workers call the driver, since a call may hang for ever and a
// kernel's fault spoils its whole process. Each writes messages (cuda/message.h) to its output.
#pragma once

#include "cuda/check_spec.h"

enum discovery_mode {
    DISCOVERY_FOR_PLAN,
    DISCOVERY_FOR_SURVEY, // adds what they are doing, and never starts CUDA
    DISCOVERY_FOR_WATCH,  // the same without their links, for each line of its input
};

// Describes this machine's GPUs.
void worker_discover(enum discovery_mode mode);
// Only starts CUDA, for the spec's one target.
void worker_start_cuda(struct arena *arena, const struct check_spec *spec);
// Tests the spec's one target, which is the only GPU that CUDA shows.
void worker_test_device(struct arena *arena, const struct check_spec *spec);
// Copies between each of the spec's pairs in turn, and stops at the first that goes wrong.
void worker_test_pairs(struct arena *arena, const struct check_spec *spec);

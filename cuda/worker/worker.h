// What `dpengine worker` does. Only workers call the driver, since a call may hang for ever and a
// kernel's fault spoils its whole process. Each speaks on standard output, as in cuda/message.h.
#pragma once

#include "cuda/work.h"

// Describes this machine's GPUs.
void worker_discover(struct arena *arena);
// Only starts CUDA, for the work's one target.
void worker_start_cuda(struct arena *arena, const struct host_work *work);
// Tests the work's one target, which is the only GPU that CUDA shows.
void worker_test_device(struct arena *arena, const struct host_work *work);
// Copies between each of the work's pairs in turn, and stops at the first that goes wrong.
void worker_test_pairs(struct arena *arena, const struct host_work *work);

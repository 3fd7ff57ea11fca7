// The kernels on the host.
#pragma once

#include "cuda/kernels/kernels.h"

// Runs the threads of one block in turn; `at.thread` is ignored.
void kernel_run_block(enum kernel kernel, const struct kernel_args *args,
                      struct thread_position at);
// Fills in the digests that the arithmetic kernel must match.
void kernel_expect_digests(uint64_t seed, struct words digests);
const char *kernel_name(enum kernel kernel);

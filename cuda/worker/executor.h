// One device, set up to run kernels: a GPU through the driver, or the CPU directly.
//
// A function that returns false has set `error`, and the executor cannot be used again. Kernels and
// copies are queued after executor_begin; executor_end waits for them and tells how they went.
#pragma once

#include "cuda/driver.h"
#include "cuda/kernels/host.h"

struct executor_error {
    const char *result; // "failed", "busy" or "unchecked"; NULL where the driver is at fault
    const char *text;
    bool inconclusive; // it counts as a failure only if it repeats; see cuda/worker_session.h
};

// The small buffer through which kernels and the host exchange results.
struct kernel_mailbox {
    struct kernel_report report;
    uint64_t digests[WARP_LANES * ARITHMETIC_UNITS];
    uint8_t visited[MAX_MULTIPROCESSORS];
};

struct executor {
    struct arena *arena;
    struct executor_error error;
    uint64_t seed;

    const struct cuda *cuda; // NULL for the CPU
    int device;
    cuda_context context;
    cuda_function functions[KERNEL_COUNT];
    cuda_event began, ended;

    LIST(struct cells) chunks;      // on the device
    uint64_t bytes;                 // in all the chunks
    struct kernel_mailbox *mailbox; // on the device
    struct kernel_mailbox seen;     // as of the last executor_end
    uint64_t blocks_launched;
    double seconds; // between the last executor_begin and executor_end; 0 on the CPU
};

void executor_open_cpu(struct arena *arena, struct executor *executor);
// Starts CUDA, if no other executor has, and finds the GPU with this UUID.
bool executor_find_gpu(struct arena *arena, struct executor *executor, struct cuda *cuda,
                       const char *uuid);
// `anyone_may` says that its compute mode is known to keep nobody out.
bool executor_open_gpu(struct executor *executor, bool anyone_may);

bool executor_fail(struct executor *executor, const char *result, const char *format, ...)
    PRINTF_LIKE(3, 4);
// True if a driver call's code is 0. Otherwise the code decides the error's result.
bool executor_call(struct executor *executor, unsigned code, const char *doing);
// One of the CUDA_CONSTANTS; 0 where the driver does not say.
uint64_t executor_attribute(const struct executor *executor, unsigned attribute);
// Differs from call to call and from run to run, so that no stale data can pass for right.
uint64_t executor_new_seed(struct executor *executor);

// Takes as much of `bytes` as there is. Running out is not an error.
bool executor_allocate(struct executor *executor, uint64_t bytes);

bool executor_begin(struct executor *executor);
// `args.report` is filled in here, and `blocks` of 0 means enough for its memory.
bool executor_launch(struct executor *executor, enum kernel kernel, struct kernel_args args,
                     uint32_t blocks);
// Runs a kernel over every chunk.
bool executor_sweep(struct executor *executor, enum kernel kernel, struct kernel_args args);
// Fails unless every block ran to its end. Wrong values are left for the caller, in `seen.report`.
bool executor_end(struct executor *executor);
// Fails, with the evidence, if a kernel has found wrong values in memory.
bool executor_memory_was_right(struct executor *executor, const char *what);
// Begins, launches one kernel over its memory, ends, and fails on wrong values.
bool executor_run(struct executor *executor, enum kernel kernel, struct kernel_args args,
                  const char *what);

static inline cuda_address address_of(const void *on_device)
{
    return (uintptr_t)on_device;
}

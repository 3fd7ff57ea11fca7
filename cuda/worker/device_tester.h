// The tests of one device. Each sends its findings, and returns false if no more can follow it.
#pragma once

#include "cuda/check_spec.h"
#include "cuda/worker/executor.h"
#include "cuda/worker/nvlink.h"

// Since the driver was loaded.
struct pcie_errors {
    bool known;
    uint64_t replays, fatal;
};

struct device_tester {
    struct arena *arena;
    const struct check_target *target;
    bool full;
    struct executor executor;

    struct nvml nvml;
    nvml_device handle;
    // As they were before the tests.
    uint32_t links_before;
    struct nvlink_errors nvlink_errors;
    struct pcie_errors pcie_errors;
    nvml_events xids; // NULL if the driver will not tell of them
};

void send_finding(struct finding finding);
// Both return false. The second sends the executor's error as the test's finding.
bool send_broken_driver(const char *problem);
bool send_executor_error(const struct executor *executor, const char *test);

// The most that may be taken of a GPU, which must be the one in use.
bool memory_allowed(struct executor *executor, const struct check_target *target, uint64_t *bytes);

// Gives the best rate of a few copies. `gpu` is the end that makes them, and gets any error.
bool copy_and_verify(struct executor *gpu, struct executor *from, struct executor *to,
                     const char *what, double *rate);

bool test_allocation(struct device_tester *tester);
bool test_memory(struct device_tester *tester);
bool test_tensors(struct device_tester *tester);
bool test_arithmetic(struct device_tester *tester);
bool test_host_copies(struct device_tester *tester);

// NVML's view.
bool health_before(struct device_tester *tester);
bool health_anyone_may_open(const struct device_tester *tester);
void health_under_load(struct device_tester *tester);
void health_after(struct device_tester *tester);

// Others' work on a shared GPU would spoil any timing.
static inline bool is_shared(const struct check_target *target)
{
    return target->share < WHOLE_GPU;
}

// A rate's finding, which is slow below `least` of a peak that is not 0.
struct finding rate_finding(struct arena *arena, const char *test, double bytes_per_second,
                            double peak, double least);

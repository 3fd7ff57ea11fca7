// The tests of one device. Each sends its findings, and returns false if no more can follow it.
#pragma once

#include "cuda/work.h"
#include "cuda/worker/rig.h"

struct trial {
    struct arena *arena;
    const struct target *target;
    bool full;
    struct rig rig;

    struct nvml nvml;
    nvml_device handle;
    uint32_t links_before;
};

void send_finding(struct finding finding);
// Both return false. The second sends the rig's trouble as the test's finding.
bool send_broken_driver(const char *problem);
bool send_trouble(const struct rig *rig, const char *test);

// The most that may be taken of a GPU, which must be the one in use.
bool memory_allowed(struct rig *rig, const struct target *target, uint64_t *bytes);

bool test_allocation(struct trial *trial);
bool test_memory(struct trial *trial);
bool test_tensors(struct trial *trial);
bool test_arithmetic(struct trial *trial);
bool test_host_copies(struct trial *trial);

// NVML's view.
bool health_before(struct trial *trial);
void health_under_load(struct trial *trial);
void health_after(struct trial *trial);

// Others' work on a shared GPU would spoil any timing.
static inline bool is_shared(const struct target *target)
{
    return target->share < WHOLE_GPU;
}

// A rate's finding, which is slow below `least` of a peak that is not 0.
struct finding rate_finding(struct arena *arena, const char *test, double bytes_per_second,
                            double peak, double least);

// Carrying out a host's work on this machine: a worker for each device, all at once, and then one
// for the copies between those that passed.
#pragma once

#include "cuda/discover.h"
#include "cuda/message.h"
#include "cuda/work.h"

// Where it passes, its detail is the GPU's model.
#define TEST_IDENTITY "identity"

struct inspection {
    struct arena *arena;
    const struct host_work *work;
    const struct machine *machine; // NULL: discovered if it is needed
    void (*progress)(void *context, double fraction);
    void *context;

    // Set by inspect_host.
    struct device_check *checks;    // one for each target
    struct target *found;           // the targets as they are on this machine
    uint8_t physical[MAX_GPUS + 1]; // and their physical indices here
    struct patience patience;
};

// Fails where the driver or the system is at fault, and no device can be blamed.
bool inspect_host(struct inspection *inspection, struct error *error);

// The parts of it.

// Finds the target's GPU, and fills in `found`. If it should not be tested, says why in a finding.
bool inspect_identify(struct inspection *inspection, uint32_t target);
bool inspect_pairs(struct inspection *inspection, double fraction_before, struct error *error);

// A worker under way, and what it has said.
struct hearing {
    struct inspection *inspection;
    struct child *child;
    void (*changed)(struct hearing *hearing);
    void *context;

    const char *step;
    double fraction;
    LIST(struct finding) findings;
    const char *broken; // what is wrong with the driver
};

// Makes `hearing->child` a worker for the work, to which CUDA shows the GPUs with these UUIDs.
void hearing_prepare(struct hearing *hearing, const char *task, const struct host_work *work,
                     const char *uuids);
// If the worker hung or crashed, adds a failed finding, or sets `broken` if it had not yet turned
// to a device. Fails if something else ended it.
bool hearing_close(struct hearing *hearing, const char *test, struct error *error);

// Adds a finding, and makes the verdict and the reason agree with it.
void check_add_finding(struct arena *arena, struct device_check *check, struct finding finding);
// Whether it failed for not being the GPU that the cluster describes. The GPU itself may be fine.
bool check_is_of_another_gpu(const struct device_check *check);

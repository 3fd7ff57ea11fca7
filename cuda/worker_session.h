// A worker under way, and what it has said.
#pragma once

#include "cuda/inspect.h"

// A worker for pairs says which GPU each of its results is of.
struct target_finding {
    uint32_t target;
    struct finding finding;
};

struct worker_session {
    struct inspection *inspection;
    void (*changed)(struct worker_session *worker);
    void *context;

    struct timed_child *timed;
    const char *step;
    double fraction;
    bool finished;             // it has only to exit; `fraction` stays where the work ended
    uint32_t pair;             // the one of its work that it is busy with
    bool direct;               // that pair has peer access
    struct device_check check; // of its one device, or of the pair at which it stopped
    LIST(struct target_finding) of_targets;
    const char *broken; // what is wrong with the driver
    // A hang, a crash or a vague error. Another GPU may have caused it, so it counts against this
    // one only if it comes again with no other worker running.
    const char *doubt;
};

// Makes `timed` a worker for the work, to which CUDA shows the GPUs with these UUIDs.
void worker_session_prepare(struct worker_session *worker, struct timed_child *timed,
                            const char *task, const struct host_work *work, const char *uuids);
// Call it when the child has ended. Fails if something other than a hang or crash cut it short.
bool worker_session_close(struct worker_session *worker, struct error *error);
// Both of these, with the worker run by itself in between.
bool worker_session_run(struct worker_session *worker, const char *task,
                        const struct host_work *work, const char *uuids, struct error *error);

enum driver_state { DRIVER_WORKS, DRIVER_UNPROVEN, DRIVER_STALLED };

// How fit a GPU is to show that the driver works, from best to worst.
enum suspicion { ABOVE_SUSPICION, SUSPECTED, ALREADY_PROBED, NEVER_PROBE };

// Whether CUDA starts for some GPU, which waits out a stall. It does not open that GPU, which may
// be anyone's. `suspicion` is by physical index.
enum driver_state driver_probe(struct inspection *inspection, const enum suspicion *suspicion);

// A running worker, and the messages that it has sent.
#pragma once

#include "cuda/host_checker.h"

// A worker for pairs says which GPU each of its results is of.
struct target_finding {
    uint32_t target;
    struct finding finding;
};

struct worker_session {
    struct host_checker *checker;
    void (*changed)(struct worker_session *worker);
    void *context;

    struct timed_child *timed;
    const char *step;
    double fraction;
    bool finished;             // it has only to exit; `fraction` stays where the tests ended
    uint32_t pair;             // the one that it is copying between
    bool direct;               // that pair has peer access
    struct device_check check; // of its one device, or of the pair at which it stopped
    LIST(struct target_finding) of_targets;
    const char *driver_error; // what is wrong with the driver
    // A hang, a crash or a vague error. Another GPU may have caused it, so it counts against this
    // one only if it comes again with no other worker running.
    const char *inconclusive;
};

// Makes `timed` a worker for the spec, to which CUDA shows the GPUs with these UUIDs.
void worker_session_prepare(struct worker_session *worker, struct timed_child *timed,
                            const char *mode, const struct check_spec *spec, const char *uuids);
// Call it when the child has ended. Fails if something other than a hang or crash cut it short.
bool worker_session_close(struct worker_session *worker, struct error *error);
// Both of these, with the worker run by itself in between.
bool worker_session_run(struct worker_session *worker, const char *mode,
                        const struct check_spec *spec, const char *uuids, struct error *error);

enum driver_state { DRIVER_WORKS, DRIVER_UNPROVEN, DRIVER_STALLED };

// The order in which GPUs are tried, to learn whether the driver works.
enum probe_priority { PROBE_FIRST, PROBE_IF_NEEDED, PROBE_AGAIN, PROBE_NEVER };

// Whether CUDA starts for some GPU, which waits out a stall. It does not open that GPU, which may
// be anyone's. `priority` is by physical index.
enum driver_state driver_probe(struct host_checker *checker, const enum probe_priority *priority);

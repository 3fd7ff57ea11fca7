// `dpengine run`: plan, launch, and release when the last process has gone.
#pragma once

#include "engine/attempt.h"
#include "workflow/plan/plan.h"
#include "workflow/run/detach.h"
#include "workflow/run/listener.h"
#include "workflow/run/waiting.h"

struct run_options {
    struct plan_options plan;
    struct strings command;
    bool from_gpus_option; // the request stands for `--gpus N`
    int64_t wait_seconds;
    struct run_detachment *detachment; // NULL unless it is to be detached
    const char *each;                  // the path of a sweep's file, or NULL
    uint32_t most_at_once;             // of a sweep's lines; 0 for no limit
    struct strings env;                // NAME or NAME=VALUE, as typed
    struct run_listener listener;
};

struct run_outcome {
    int status;       // of the first task to fail
    bool interrupted; // this process had a SIGINT, and passed it on
    enum attempt_outcome outcome;
};

// Tasks' failures are not this function's.
bool run_request(struct context *context, const struct run_options *options,
                 struct run_outcome *outcome, struct error *error);

// One line of a sweep: a run that has been accepted already, and that uses a planner after others.
struct run_line {
    struct planner *planner;
    struct own_lease *own_lease;
    int64_t id;
    const char *text; // the line, without its secrets
    bool is_first;    // of its sweep, so it gives the notices that are the same for all

    void *owner;
    bool (*on_queued)(void *owner, struct error *error); // as a waiting's
    void (*on_reserved)(void *owner);                    // as a plan_run's
    void (*on_started)(void *owner);
};

// As run_request. The planner may still owe the run's end, and the caller drops the lease. A line
// that was never placed is left waiting in the store.
bool run_one_line(struct context *context, const struct run_options *options,
                  const struct run_line *line, struct run_outcome *outcome, struct error *error);

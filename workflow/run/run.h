// `dpengine run`: plan, launch, and release when the last process has gone.
#pragma once

#include "workflow/plan/plan.h"
#include "workflow/run/listener.h"
#include "workflow/run/waiting.h"

struct run_options {
    struct plan_options plan;
    struct strings command;
    bool from_gpus_option; // the request stands for `--gpus N`
    int64_t wait_seconds;
    bool detach;
    const char *each;      // the path of a sweep's file, or NULL
    uint32_t most_at_once; // of a sweep's lines; 0 for no limit
    struct strings env;    // NAME or NAME=VALUE, as typed
    struct run_listener listener;
};

struct run_outcome {
    int status;       // of the first task to fail
    bool interrupted; // this process had a SIGINT, and passed it on
};

// Tasks' failures are not this function's.
bool run_request(struct context *context, const struct run_options *options,
                 struct run_outcome *outcome, struct error *error);

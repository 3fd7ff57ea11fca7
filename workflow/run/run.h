// `dpengine run`: plan, launch, and release when the last process has gone.
#pragma once

#include "workflow/plan/plan.h"

#define WAIT_FOR_EVER INT64_MAX

// What stands in for a request file. Each is as it was typed, and all but `gpus` may be NULL.
struct quick_request {
    const char *gpus, *name, *memory, *share, *model;
};

struct run_options {
    struct plan_options plan;
    struct strings command;
    bool bare; // the request is a quick one
    int64_t wait_seconds;
    // Called with each placement that is made, before its tasks start. In a dry run none do.
    bool (*on_placed)(void *context, const struct placement *placement, const struct usage *others,
                      struct error *error);
    void *context;
};

// The request, in YAML, for one task with that many GPUs.
const struct source *run_quick_request(struct arena *arena, const struct quick_request *quick,
                                       struct error *error);

struct run_outcome {
    int status;       // of the first task to fail
    bool interrupted; // this process had a SIGINT, and passed it on
};

// Tasks' failures are not this function's.
bool run_request(struct context *context, const struct run_options *options,
                 struct run_outcome *outcome, struct error *error);

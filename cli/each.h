// The part of `dpengine run` that is for --each.
#pragma once

#include "cli/command.h"
#include "engine/sweep.h"
#include "workflow/run/run.h"

// Refuses what cannot go with --each, or without it, and sets the defaults that a sweep has. `name`
// is the value of --name, or NULL if there is a request file.
bool each_prepare(const struct invocation *invocation, struct run_options *run, const char **name,
                  struct error *error);
// Runs the sweep, and prints its summary.
bool each_run(const struct invocation *invocation, struct context *context,
              const struct run_options *run, struct run_outcome *result, struct error *error);

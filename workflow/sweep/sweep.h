// `dpengine run --each`: a run for each line of a file.
#pragma once

#include "report/sweep.h"
#include "workflow/run/run.h"

struct sweep_outcome {
    struct arena arena; // holds the lines, and is the caller's to free, even after a failure
    struct sweep_lines lines;
    struct sweep_summary summary; // has no `lines` if nothing was accepted, as in a dry run
    const char *unfinished_path;  // a file of the lines to run again; NULL if there is none
    int status;                   // of the first line that failed, or else that did not finish
    bool interrupted;             // by SIGINT
};

// Lines' failures are not this function's. `errors` describes standard error.
bool sweep_run(struct context *context, const struct run_options *options, struct terminal errors,
               struct sweep_outcome *outcome, struct error *error);

// `cancel`: taking runs out of the queue, or stopping them.
#pragma once

#include "engine/run_row.h"
#include "workflow/context.h"

struct cancel_result {
    struct run_rows cancelled, had_ended;
};

// Returns when their processes have gone and their devices are free. If a REF is unknown or another
// user's, nothing is cancelled. After any other failure, `result` has what was done.
bool runs_cancel(const struct context *context, const struct strings *refs,
                 struct cancel_result *result, struct error *error);

// `wait`: waiting for runs to end.
#pragma once

#include "engine/run_row.h"
#include "workflow/context.h"

// Gives the runs as they ended, the oldest first. One whose leader has died is given as abandoned
// at once, and still has its `identity` if it has left processes behind. With `stays_local`, no
// other host is asked, and it fails once nothing reads standard output.
bool runs_wait(const struct context *context, const struct strings *refs, bool stays_local,
               struct run_rows *runs, struct error *error);

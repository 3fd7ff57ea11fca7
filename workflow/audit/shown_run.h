// The run that `show` is asked about.
#pragma once

#include "engine/run_row.h"
#include "workflow/context.h"

// The newest of the runs that `ref` means. If there is none, it fails with STATUS_INPUT.
bool shown_run_find(const struct context *context, const char *ref, struct run_row *run,
                    struct error *error);

// A sweep's lines in the store. Each function opens the store and closes it again, since no process
// may be copied with a store open.
#pragma once

#include "engine/sweep.h"
#include "workflow/context.h"

// Records all of them as waiting, in one commit, and sets their ids. `run` has the name, identity
// and log of the sweep.
bool sweep_records_accept(const struct context *context, const struct run_row *run,
                          struct sweep_lines *lines, struct error *error);

struct sweep_end {
    enum run_state state;
    int exit_status;
    const char *reason;
};

// Ends those of the lines that still wait, and gives each the state that the store then has. One
// that the store has no end for gets `end`'s. A failure is a warning.
void sweep_records_end(const struct context *context, struct sweep_line *lines, size_t count,
                       struct sweep_end end);
// Marks those of the waiting lines that have been cancelled.
void sweep_records_find_cancelled(const struct context *context, struct sweep_line *lines,
                                  size_t count);

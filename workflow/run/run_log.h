// The file that keeps the output of a run that has no terminal.
//
// It lies in the user's own state folder, wherever the store is. So no other user can read it or
// put a link in its place, and no log fills the disk of a store that others need.
#pragma once

#include "workflow/context.h"

// Makes the folder, and fails unless it is the user's alone. The file is not made yet. It gives
// a notice if the logs there have grown large.
const char *run_log_path(const struct context *context, const char *run_identity,
                         struct error *error);
// That of one line of the sweep whose own log is at `path`.
const char *run_log_line_path(struct arena *arena, const char *path, uint32_t line);
// The other way round.
const char *run_log_sweep_path(struct arena *arena, const char *line_path);
// A new file to append to, or -1.
int run_log_create(const char *path, struct error *error);
// For reading; -1, with errno, unless it is this user's own file or folder. Whoever shares the
// store could have changed the path that it has.
int run_log_open(const char *path);

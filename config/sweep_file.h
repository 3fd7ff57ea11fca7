// The file of `run --each`: a shell command on each line. Blank lines and comments are left out,
// and a backslash at the end of a line continues it.
#pragma once

#include "base/error.h"
#include "engine/sweep.h"

// Linux passes no argument of more than 128 KiB to a program.
enum { MAX_SWEEP_LINES = 100000, MAX_SWEEP_COMMAND = 100000 };

// There is at least one line, and each points into the source. A line that is sure to do something
// other than it seems to, such as one that chooses its own GPU, is an error.
bool sweep_file_read(struct arena *arena, const struct source *source, struct sweep_lines *lines,
                     struct error *error);
// A file of the lines that have not finished, each under its own number.
const char *sweep_file_of_unfinished(struct arena *arena, const struct sweep_lines *lines);
// "lr" for "jobs/lr.txt".
const char *sweep_file_name(struct arena *arena, const char *path);

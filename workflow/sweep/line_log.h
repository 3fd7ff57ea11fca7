// What a slot keeps of its line's output, for `logs`. The slot writes it, and not the sweep, so
// that the log is whole even if the sweep is killed.
#pragma once

#include "workflow/context.h"
#include "workflow/run/listener.h"

// From now on output, notices and warnings go to the log as well. Unless `shows_output`, the
// tasks' output goes only there.
void line_log_take_over(struct context *context, struct run_listener *listener, bool shows_output);
// The file is made when there is something to write.
void line_log_begin(const char *path);
// Shows and keeps why the line could not start.
void line_log_error(const struct error *error);
// Returns how many bytes all of this process's lines have written.
size_t line_log_end(void);

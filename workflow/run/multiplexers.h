// Commands that hand their work to tmux or screen.
//
// A server that runs already starts the work outside the run, with none of its variables, while the
// run ends and frees its GPUs. One that the command starts belongs to the run, and keeps the GPUs
// for as long as it has any window.
#pragma once

#include <sys/types.h>

#include "engine/request.h"
#include "workflow/context.h"

// "tmux" or "screen" if the shell script has one of them start a program; otherwise NULL. It
// reads no file.
const char *multiplexer_in_script(struct arena *arena, const char *script);
// Fails for a job whose command does so, or runs a shell script that does. `given` is what followed
// "--".
bool multiplexers_check(const struct context *context, const struct request *request,
                        const struct strings *given, struct error *error);
// What to tell the user if a task has left this process behind; NULL unless it is such a server.
const char *multiplexer_server_notice(struct arena *arena, pid_t pid);

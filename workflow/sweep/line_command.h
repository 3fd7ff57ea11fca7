// What is started for a line of a sweep.
#pragma once

#include "engine/plan.h"

// People try their lines in bash, so that is the shell wherever this machine has it. Another sh
// takes `train &> log` for two commands, and reports success.
struct strings line_command(struct arena *arena, const char *line);
// As in make, a plain line saves the shell's start: this changes `command` if bash would only split
// the line at its spaces, and start one of the system's programs. `env` is from --env.
void line_command_skip_shell(struct arena *arena, const char *line, const struct plan *plan,
                             const struct strings *env, struct strings *command);

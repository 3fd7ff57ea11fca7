// What is started for a line of a sweep.
#pragma once

#include "base/text.h"

// People try their lines in bash, so that is the shell wherever this machine has it. Another sh
// takes `train &> log` for two commands, and reports success.
struct strings line_command(struct arena *arena, const char *line);

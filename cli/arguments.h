// From a command line to an invocation.
#pragma once

#include "cli/command.h"

// Fills in the invocation, and the fields of the options that are given. `argv[0]` is the command's
// name. If help is asked for, nothing else is checked.
bool arguments_parse(struct invocation *invocation, int argc, char **argv, bool *wants_help,
                     struct error *error);
// Whether an option's `argument` or a command's `operands`, which may be NULL, stand for files.
bool placeholder_names_file(const char *placeholder);

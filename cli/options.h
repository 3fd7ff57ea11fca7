// From a command line to an invocation.
#pragma once

#include "cli/command.h"

// Never NULL; ends with one that has no name.
const struct option_spec *options_of(const struct command *command);

// `argv[0]` is the command's name. If help is asked for, nothing else is checked.
bool options_parse(struct invocation *invocation, int argc, char **argv, bool *wants_help,
                   struct error *error);
// Whether an option's `argument` or a command's `operands`, which may be NULL, stand for files.
bool options_names_file(const char *placeholder);
// "table|json" as a list.
struct strings options_split_choices(struct arena *arena, const char *choices);

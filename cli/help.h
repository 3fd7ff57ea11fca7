// The text of --help, and the pieces of it that the manual shares.
#pragma once

#include <stdio.h>

#include "cli/command.h"

#define PROGRAM_SUMMARY "place a job's ranks on GPUs, check them, and record who holds what"

struct help_example {
    const char *line;
    const char *purpose; // may be NULL
};

struct help_examples {
    LIST_FIELDS(struct help_example);
};

void help_print_overview(struct arena *arena, FILE *out);
void help_print_command(struct arena *arena, FILE *out, const struct command *command);

struct help_examples help_examples(struct arena *arena, const struct command *command);
const char *help_first_example(struct arena *arena, const struct command *command);
// "dpengine plan FILE [options]".
const char *help_usage(struct arena *arena, const struct command *command);
// "-o, --output table|json".
const char *help_option_form(struct arena *arena, const struct option_spec *option);

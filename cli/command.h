// What each file in cli/commands/ defines. Parsing, --help, the man page and shell completion all
// come from these tables.
#pragma once

#include "workflow/context.h"

struct option_spec {
    const char *name;     // without its dashes
    char letter;          // 0 if it has no short form
    const char *argument; // "FILE"; NULL for a flag
    bool argument_optional;
    const char *choices; // "table|json|csv", in any letter case; NULL if anything goes
    const char *help;
};

#define OPTION_DB                                                    \
    {                                                                \
        .name = "db", .argument = "FILE", .help = "the store to use" \
    }
#define OPTION_OUTPUT(forms)                                                     \
    {                                                                            \
        .name = "output", .letter = 'o', .argument = "FORM", .choices = (forms), \
        .help = "the form of the output"                                         \
    }

struct invocation {
    struct arena *arena;
    const struct command *command;
    const char **values; // for each of the command's options
    struct strings operands;
    struct strings trailing; // after "--", for a command that takes one to run
    int exit_status;         // for a command that succeeds with a status of its own
};

struct command {
    const char *name;
    const char *summary;               // one line
    const char *operands;              // "FILE", "[REF]"
    const char *first_operand_choices; // as an option's `choices`
    const char *examples;              // lines of a command, then "  # what it does"
    const char *description;
    const struct option_spec *options;    // ends with one that has no name
    size_t least_operands, most_operands; // SIZE_MAX for any number
    bool takes_trailing;
    bool hidden;        // started by dpengine itself, not by users
    int failure_status; // if set, the exit status of every failure of its own
    bool (*run)(struct invocation *invocation, struct error *error);
};

// NULL if it was not given; "" for a flag that was. A choice comes back in lower case.
const char *invocation_option(const struct invocation *invocation, const char *name);
// The context of a command that has OPTION_DB.
struct context *invocation_context(const struct invocation *invocation, struct error *error);

// Fails if anything written to standard output did not get there. It is called after every command,
// so only one that has something to undo calls it itself.
bool output_flush(struct error *error);

// What each file in cli/commands/ defines. Parsing, --help, the man page and shell completion all
// come from these tables.
#pragma once

#include "cli/option.h"
#include "workflow/context.h"

struct invocation {
    struct arena *arena;
    const struct command *command;
    const char **typed; // for each of the command's options; see option_as_typed()
    struct strings operands;
    unsigned operand_choice; // the first operand's index among `first_operand_choices`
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
    // Called once any failure has been reported, even one of parsing. `words` are the program's
    // arguments. May be NULL.
    void (*after_failure)(const struct invocation *invocation, char *const *words);
};

// Never NULL; ends with one that has no name.
const struct option_spec *command_options(const struct command *command);

// A command reads its options from their fields. These tell what a field cannot, and take the
// address of one.
bool option_given(const struct invocation *invocation, const void *field);
const char *option_name(const struct invocation *invocation, const void *field);
// NULL if it was not given, and "" if it came with no value. A choice is in lower case.
const char *option_as_typed(const struct invocation *invocation, const void *field);
// Whether the command was given `-o json`.
bool invocation_wants_json(const struct invocation *invocation);

// A context whose notices go to standard error. `db` is the value of --db.
struct context *invocation_context(const struct invocation *invocation, const char *db,
                                   struct error *error);
// Prints them on standard error, after all that has been written to standard output.
void print_notices(const struct strings *notices);

// Fails if anything written to standard output did not get there. It is called after every command,
// so only one that has something to undo calls it itself.
bool output_flush(struct error *error);

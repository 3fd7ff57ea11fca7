// The table of commands.
#pragma once

#include "cli/command.h"

struct commands {
    LIST_FIELDS(const struct command *);
};

// In the order that help lists them.
struct commands commands_for_users(struct arena *arena);
// Hidden ones too. Fails with a suggestion.
const struct command *commands_find(const char *name, struct error *error);

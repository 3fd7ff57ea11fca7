#include "cli/command.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "report/error.h"
#include "workflow/run/shell_hold.h"

const struct option_spec *command_options(const struct command *command)
{
    static const struct option_spec none = {0};
    return command->options ? command->options : &none;
}

static size_t option_index(const struct command *command, const void *field)
{
    size_t index = 0;
    while (command->options[index].name && command->options[index].field != field)
        index++;
    assert(command->options[index].name && "no option of this command has that field");
    return index;
}

bool option_given(const struct invocation *invocation, const void *field)
{
    return option_as_typed(invocation, field) != NULL;
}

const char *option_name(const struct invocation *invocation, const void *field)
{
    return invocation->command->options[option_index(invocation->command, field)].name;
}

const char *option_as_typed(const struct invocation *invocation, const void *field)
{
    return invocation->typed[option_index(invocation->command, field)];
}

bool invocation_wants_json(const struct invocation *invocation)
{
    const struct option_spec *options = command_options(invocation->command);
    for (size_t i = 0; options[i].name; i++)
        if (options[i].letter == 'o')
            return text_equal(invocation->typed[i], "json");
    return false;
}

static void print_notice(const char *notice)
{
    int cause = errno; // of a write to standard output that failed, which is reported later
    struct terminal terminal = terminal_open(stderr);
    report_notice(&terminal, "%s", notice);
    errno = cause;
}

void print_notices(const struct strings *notices)
{
    fflush(stdout);
    LIST_EACH (notice, notices)
        print_notice(*notice);
}

static void print_warning(const struct error *warning)
{
    struct terminal terminal = terminal_open(stderr);
    report_warning(&terminal, warning);
}

struct context *invocation_context(const struct invocation *invocation, const char *db,
                                   struct error *error)
{
    struct context *context = context_new(invocation->arena, db, error);
    if (!context)
        return NULL;
    shell_hold_restore_visibility(invocation->arena);
    context->on_notice = print_notice;
    context->on_warning = print_warning;
    return context;
}

bool output_flush(struct error *error)
{
    // If an earlier write failed and nothing is left to flush, errno is still that write's.
    // NFS tells of a full disk only when a descriptor is closed.
    if (fflush(stdout) == 0 && !ferror(stdout) && close(dup(STDOUT_FILENO)) == 0)
        return true;
    return error_fail(error, STATUS_SYSTEM, "cannot write the output: %s", strerror(errno));
}

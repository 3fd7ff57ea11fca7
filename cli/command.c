#include "cli/command.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/options.h"
#include "report/error.h"

const char *invocation_option(const struct invocation *invocation, const char *name)
{
    for (const struct option_spec *option = options_of(invocation->command); option->name; option++)
        if (text_equal(option->name, name))
            return invocation->values[option - invocation->command->options];
    return NULL;
}

static void print_notice(const char *notice)
{
    int cause = errno; // of a write to standard output that failed, which is reported later
    struct terminal terminal = terminal_open(stderr);
    report_notice(&terminal, "%s", notice);
    errno = cause;
}

struct context *invocation_context(const struct invocation *invocation, struct error *error)
{
    struct context *context =
        context_new(invocation->arena, invocation_option(invocation, "db"), error);
    if (context)
        context->on_notice = print_notice;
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

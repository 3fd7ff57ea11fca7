#include "cli/command.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/options.h"

const char *invocation_option(const struct invocation *invocation, const char *name)
{
    for (const struct option_spec *option = options_of(invocation->command); option->name; option++)
        if (text_equal(option->name, name))
            return invocation->values[option - invocation->command->options];
    return NULL;
}

struct context *invocation_context(const struct invocation *invocation, struct error *error)
{
    return context_new(invocation->arena, invocation_option(invocation, "db"), error);
}

bool output_flush(struct error *error)
{
    // If an earlier write failed and nothing is left to flush, errno is still that write's.
    // NFS tells of a full disk only when a descriptor is closed.
    if (fflush(stdout) == 0 && !ferror(stdout) && close(dup(STDOUT_FILENO)) == 0)
        return true;
    return error_fail(error, STATUS_SYSTEM, "cannot write the output: %s", strerror(errno));
}

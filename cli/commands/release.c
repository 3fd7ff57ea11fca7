#include "cli/command.h"
#include "workflow/audit/audit.h"

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, error);
    return context && audit_release(context, &invocation->operands,
                                    invocation_option(invocation, "force"), error);
}

const struct command release_command = {
    .name = "release",
    .summary = "end a hold",
    .operands = "REF...",
    .examples = "dpengine release llama  # your newest placement of that name\n"
                "dpengine release 12 --force  # even if it is another user's, or still running\n",
    .description = "Frees the devices of each placement, which stays in the history. Releasing one "
                   "that has ended is fine. No process is stopped.",
    .options =
        (const struct option_spec[]){
            {.name = "force",
             .help =
                 "release another user's placement, or one with live processes; this is recorded"},
            OPTION_DB,
            {0},
        },
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};

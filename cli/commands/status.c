#include "cli/command.h"
#include "workflow/audit/audit.h"

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, error);
    return context &&
           audit_status(context, form_named(invocation_option(invocation, "output")), error);
}

const struct command status_command = {
    .name = "status",
    .summary = "show who holds what now, and what is drained",
    .examples = "dpengine status  # holds, drains, and other processes on this machine's GPUs\n"
                "dpengine status -o json  # the same, for a script\n",
    .description = "Lists all that keeps devices from a new plan: the placements that are held, "
                   "plans that are being checked, and drains. For this machine it adds the runs of "
                   "other stores, the runs that wait for room, and compute processes that no hold "
                   "accounts for.",
    .options = (const struct option_spec[]){OPTION_OUTPUT("table|json|csv"), OPTION_DB, {0}},
    .run = run,
};

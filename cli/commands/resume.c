#include "cli/command.h"
#include "workflow/audit/audit.h"

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, error);
    return context && audit_resume(context, &invocation->operands, error);
}

const struct command resume_command = {
    .name = "resume",
    .summary = "put drained hosts or GPUs back in service",
    .operands = "HOSTS[:GPU]...",
    .examples = "dpengine resume gpu07:3  # one GPU\n"
                "dpengine resume 'gpu[033-064]'  # these hosts, and every GPU in them\n",
    .description =
        "Lifts drains, and prints the reason that each had. Resuming what is not drained "
        "is fine.",
    .options = (const struct option_spec[]){OPTION_DB, {0}},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};

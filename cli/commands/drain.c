#include "cli/command.h"
#include "workflow/audit/audit.h"

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, error);
    return context && audit_drain(context, &invocation->operands,
                                  invocation_option(invocation, "reason"), error);
}

const struct command drain_command = {
    .name = "drain",
    .summary = "take hosts or GPUs out of service",
    .operands = "HOSTS[:GPU]...",
    .examples = "dpengine drain gpu07:3 --reason 'Xid 79'  # one GPU\n"
                "dpengine drain 'gpu[033-064]' --reason 'switch firmware'  # a rack of hosts\n",
    .description = "Keeps new plans off these devices until `resume`. GPU is a physical index, as "
                   "nvidia-smi shows it, or a UUID. A placement that holds them stays as it is: "
                   "plan its request again, and only the ranks on them move.",
    .options =
        (const struct option_spec[]){
            {.name = "reason", .argument = "TEXT", .help = "why; required"},
            OPTION_DB,
            {0},
        },
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};

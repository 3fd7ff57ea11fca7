#include "workflow/run/agent.h"
#include "cli/command.h"

static bool run(struct invocation *invocation, struct error *error)
{
    return agent_serve(invocation->arena,
                       invocation->operands.count ? invocation->operands.items[0] : NULL, error);
}

const struct command agent_command = {
    .name = "agent",
    .summary = "check devices and start tasks on one host, under srun, mpirun or ssh",
    .operands = "[HOST]",
    .examples = "dpengine agent gpu001\n",
    .most_operands = 1,
    .hidden = true,
    .run = run,
};

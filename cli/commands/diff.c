#include "cli/command.h"
#include "workflow/audit/audit.h"

static bool run(struct invocation *invocation, struct error *error)
{
    const struct strings *refs = &invocation->operands;
    const struct context *context = invocation_context(invocation, error);
    return context && audit_diff(context, refs->count == 2 ? refs->items[0] : NULL,
                                 refs->items[refs->count - 1],
                                 form_named(invocation_option(invocation, "output")), error);
}

const struct command diff_command = {
    .name = "diff",
    .summary = "list the ranks that moved between two placements",
    .operands = "[REF] REF",
    .examples = "dpengine diff 12 15  # from placement 12 to placement 15\n"
                "dpengine diff llama  # what moved when llama was last planned again\n",
    .description = "Matches ranks by job, replica and number, and lists those that are on another "
                   "device, new or gone. With one REF, it starts from the placement that this one "
                   "replaced.",
    .options = (const struct option_spec[]){OPTION_OUTPUT("table|json|csv"), OPTION_DB, {0}},
    .least_operands = 1,
    .most_operands = 2,
    .run = run,
};

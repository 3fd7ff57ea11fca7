#include "workflow/audit/diff.h"
#include "cli/command.h"
#include "report/moves.h"

static struct {
    enum form form;
    const char *db;
} options;

static const struct option_spec option_table[] = {
    OUTPUT_OPTION(options.form, FORMS_OF_ROWS),
    DB_OPTION(options.db),
    {0},
};

static bool run(struct invocation *invocation, struct error *error)
{
    const struct strings *refs = &invocation->operands;
    const struct context *context = invocation_context(invocation, options.db, error);
    struct placement_diff diff;
    if (!context || !diff_placements(context, refs->count == 2 ? refs->items[0] : NULL,
                                     refs->items[refs->count - 1], &diff, error))
        return false;
    struct terminal terminal = terminal_open(stdout);
    report_moves(invocation->arena, &terminal, options.form, &diff.moves, diff.before_id,
                 diff.after_id);
    return true;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "list the ranks that moved between two placements",
    .operands = "[REF] REF",
    .examples = "dpengine diff 12 15  # from placement 12 to placement 15\n"
                "dpengine diff llama  # what moved when llama was last planned again\n",
    .description =
        "Lists the ranks that moved to another device, were added or were removed. Ranks are "
        "matched by job, replica and rank number. Given one REF, it compares that placement "
        "with the one that it replaced.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = 2,
    .run = run,
};

#include "report/audit/status.h"
#include "cli/command.h"
#include "workflow/audit/status.h"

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
    const struct context *context = invocation_context(invocation, options.db, error);
    struct status_listing status;
    if (!context || !status_read(context, &status, error))
        return false;
    struct terminal terminal = terminal_open(stdout);
    report_status(invocation->arena, &terminal, options.form, &status, context->now);
    return true;
}

const struct command status_command = {
    .name = "status",
    .summary = "show who holds what now, and what is drained",
    .examples = "dpengine status  # holds, drains, and other processes on the GPUs\n"
                "dpengine status -o json  # the same, for a script\n",
    .description =
        "Lists everything that keeps devices from a new plan: holds, reservations (plans "
        "whose devices are being checked) and drains. For this machine, and each box of the "
        "default pool, it also lists runs "
        "that use another store, runs that wait, in the order of their turns, and processes on "
        "GPUs that "
        "nobody holds.",
    .options = option_table,
    .run = run,
};

#include "workflow/run/cancel.h"
#include "cli/command.h"
#include "config/source.h"
#include "report/audit/run_ends.h"
#include "workflow/run/stop.h"

static struct {
    const char *db;
} options;

static const struct option_spec option_table[] = {DB_OPTION(options.db), {0}};

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, options.db, error);
    if (!context)
        return false;
    struct cancel_result result;
    bool ok = runs_cancel(context, &invocation->operands, &result, error);
    struct terminal terminal = terminal_open(stdout);
    report_cancelled(invocation->arena, &terminal, &result.cancelled, &result.had_ended);
    return ok;
}

const struct command cancel_command = {
    .name = "cancel",
    .summary = "stop runs, or take them out of the queue",
    .operands = "REF...",
    .examples = "dpengine cancel 12  # stop run 12, and free its devices\n"
                "dpengine cancel llama  # all your live runs of that name\n",
    .description =
        "Sends SIGTERM to each run's tasks, and SIGKILL 10 s later, and stops whatever they leave "
        "behind in the same way. The devices stay held until the last process has gone, and then "
        "the command returns. A run that is still waiting never starts.\n\n"
        "You can cancel only your own runs. It is not an error to cancel one that has already "
        "ended.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};

static bool serve(struct invocation *invocation, struct error *error)
{
    const struct source *orders = source_read(invocation->arena, "-", error);
    if (orders)
        fputs(stop_orders_serve(invocation->arena, orders->text), stdout);
    return orders;
}

const struct command local_stop_command = {
    .name = "local-stop",
    .summary = "stop runs for the `cancel` of another host",
    .hidden = true,
    .run = serve,
};

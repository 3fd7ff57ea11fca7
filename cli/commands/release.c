#include "report/audit/release.h"
#include "cli/command.h"
#include "workflow/audit/release.h"

static struct {
    bool force;
    const char *db;
} options;

static const struct option_spec option_table[] = {
    {"force", OPTION_FLAG(options.force),
     .help =
         "release it even if it is another user's or is still running; the history records this"},
    DB_OPTION(options.db),
    {0},
};

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, options.db, error);
    struct release_result result;
    if (!context ||
        !release_placements(context, &invocation->operands, options.force, &result, error))
        return false;
    struct terminal terminal = terminal_open(stdout);
    report_released(invocation->arena, &terminal, &result.placements);
    print_notices(&result.notices);
    return true;
}

const struct command release_command = {
    .name = "release",
    .summary = "free the devices that a placement holds",
    .operands = "REF...",
    .examples = "dpengine release llama  # release your newest placement of that name\n"
                "dpengine release 12 --force  # release it even if it is not yours\n",
    .description =
        "Ends each placement's hold, so that others can have its devices. The placement stays "
        "in the history, and no process is stopped: a GPU that one still runs on goes to nobody "
        "else until that ends. `cancel` stops a run. It is not an error to release a placement "
        "that has already ended.\n\n"
        "USER/NAME, given alone, is a held plan of this machine that is in another store.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};

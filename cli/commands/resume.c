#include "cli/command.h"
#include "report/audit/drain.h"
#include "workflow/audit/drain.h"

static struct {
    const char *db;
} options;

static const struct option_spec option_table[] = {
    DB_OPTION(options.db),
    {0},
};

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, options.db, error);
    struct drain_result result;
    if (!context || !resume_devices(context, &invocation->operands, &result, error))
        return false;
    struct terminal terminal = terminal_open(stdout);
    report_resumed(invocation->arena, &terminal, &result.drains);
    print_notices(&result.notices);
    return true;
}

const struct command resume_command = {
    .name = "resume",
    .summary = "put drained hosts or GPUs back in service",
    .operands = "HOSTS[:GPU]...",
    .examples = "dpengine resume gpu07:3  # one GPU\n"
                "dpengine resume 'gpu[033-064]'  # these hosts, and every GPU in them\n",
    .description =
        "Lets new plans use these devices again, and prints why each was drained. It is not "
        "an error to resume a device that is not drained.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};

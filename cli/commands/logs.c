#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/raw_output.h"
#include "workflow/run/logs.h"

static struct {
    struct logs_options logs;
    const char *db;
} options;

static const struct option_spec option_table[] = {
    {"follow", 'f', OPTION_FLAG(options.logs.follows),
     .help = "go on printing what is added, until the run ends"},
    DB_OPTION(options.db),
    {0},
};

static int write_failure;

static bool print(const char *bytes, size_t length)
{
    if (!raw_output_write(STDOUT_FILENO, bytes, length))
        write_failure = errno;
    return !write_failure;
}

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, options.db, error);
    options.logs.ref = invocation->operands.items[0];
    options.logs.stays_local = invocation->command->hidden;
    options.logs.on_output = print;
    if (!context || !logs_show(context, &options.logs, error))
        return false;
    // `logs | head` is no failure.
    return !write_failure || write_failure == EPIPE ||
           error_fail(error, STATUS_SYSTEM, "cannot write the output: %s", strerror(write_failure));
}

const struct command logs_command = {
    .name = "logs",
    .summary = "print what a run has printed",
    .operands = "REF",
    .examples = "dpengine logs 12  # all that run 12 has printed so far\n"
                "dpengine logs llama -f  # follow your live runs of that name until they end\n",
    .description =
        "Prints the log of a run that was started with --detach, --each or --log-dir. Only the "
        "run's user can read it. A name means all your live runs of it, or else your newest.\n\n"
        "Logs are kept in ~/.local/state/dpengine/logs until you remove them.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};

const struct command local_logs_command = {
    .name = "local-logs",
    .summary = "print a run's log for the `logs` of another host",
    .operands = "REF",
    .examples = "dpengine local-logs 12\n",
    .options = option_table,
    .least_operands = 1,
    .most_operands = 1,
    .hidden = true,
    .run = run,
};

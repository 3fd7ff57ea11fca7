#include "workflow/run/wait.h"
#include "cli/command.h"
#include "report/audit/run_ends.h"
#include "workflow/run/monitor.h"

static struct {
    const char *db;
} options;

static const struct option_spec option_table[] = {DB_OPTION(options.db), {0}};

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, options.db, error);
    bool is_for_other_host = invocation->command->hidden;
    struct run_rows runs;
    if (!context || !runs_wait(context, &invocation->operands, is_for_other_host, &runs, error))
        return false;
    LIST_EACH (row, &runs) {
        if (is_for_other_host)
            printf("%jd\n", (intmax_t)row->id);
        else if (!invocation->exit_status)
            invocation->exit_status =
                row->exit_status == NO_EXIT_STATUS ? RUN_FAILED : row->exit_status;
    }
    struct terminal errors = terminal_open(stderr);
    report_unfinished_runs(invocation->arena, &errors, &runs);
    return true;
}

const struct command wait_command = {
    .name = "wait",
    .summary = "wait for runs to end, and pass on their exit status",
    .operands = "REF...",
    .examples = "dpengine wait 12 && ./evaluate.sh  # go on if run 12 succeeds\n"
                "dpengine wait llama  # wait for all your live runs of that name\n",
    .description =
        "Returns when every run has ended, or at once if they have already. A name means all your "
        "live runs of it, or else your newest, with the rest of their sweeps.\n\n"
        "The exit status is that of the oldest run whose status is not 0. It is 143 for a run that "
        "was cancelled, and 125 if a run's dpengine process was killed or `wait` itself fails.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .failure_status = RUN_FAILED,
    .run = run,
};

const struct command local_wait_command = {
    .name = "local-wait",
    .summary = "wait for runs for the `wait` of another host, and print their ids",
    .operands = "REF...",
    .examples = "dpengine local-wait 12\n",
    .options = option_table,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .hidden = true,
    .run = run,
};

#include "cli/command.h"
#include "report/checks.h"
#include "report/progress.h"
#include "workflow/check/on_demand.h"
#include "workflow/check/verdicts.h"

enum { BAR_STEPS = 100 };

static void show_progress(void *bar, double fraction)
{
    progress_update(bar, (uint64_t)(fraction * BAR_STEPS));
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct context *context = invocation_context(invocation, error);
    if (!context)
        return false;
    struct progress bar = progress_start(stderr, "checking", BAR_STEPS);
    struct on_demand_options options = {
        .ref = invocation->operands.count ? invocation->operands.items[0] : NULL,
        .level =
            text_equal(invocation_option(invocation, "level"), "full") ? CHECK_FULL : CHECK_QUICK,
        .drained_too = invocation_option(invocation, "drained"),
        .progress = show_progress,
        .context = &bar,
    };
    struct device_checks results = {0};
    bool done = check_on_demand(context, &options, &results, error);
    progress_clear(&bar);
    if (!done)
        return false;

    struct terminal terminal = terminal_open(stdout);
    report_checks(context->arena, &terminal, form_named(invocation_option(invocation, "output")),
                  &results);
    if (verdicts_count(&results, VERDICT_FAILED))
        invocation->exit_status = STATUS_CHECK_FAILED;
    return true;
}

const struct command check_command = {
    .name = "check",
    .summary = "test a placement's devices, or this machine's free ones",
    .operands = "[REF]",
    .examples = "dpengine check  # every free GPU of this machine\n"
                "dpengine check llama --level full  # all the memory of a placement's GPUs\n"
                "dpengine check --drained -o csv  # every finding, of drained GPUs too\n",
    .description =
        "Tests memory, arithmetic, copies and the driver's own verdicts, on all the devices at "
        "once, and keeps others off them meanwhile. It also lists the network's ports. The "
        "findings are recorded. If a device fails, the exit status is 4, and it is drained unless "
        "the fault is its host's. One that is slow or busy is only reported.\n\n"
        "Nothing is run on a GPU that is in use, or that another user holds: only its counters "
        "are read. A placement's other hosts are reached through srun or mpirun.",
    .options =
        (const struct option_spec[]){
            {.name = "level",
             .argument = "LEVEL",
             .choices = "quick|full",
             .help = "full tests all free memory with ten patterns, and every pair of GPUs"},
            {.name = "drained", .help = "test this machine's drained GPUs too; they stay drained"},
            OPTION_OUTPUT("table|json|csv"),
            OPTION_DB,
            {0},
        },
    .most_operands = 1,
    .run = run,
};

#include "cli/command.h"
#include "os/clock.h"
#include "report/checks.h"
#include "report/progress.h"
#include "workflow/check/on_demand.h"
#include "workflow/check/verdicts.h"

enum { BAR_STEPS = 100 };

_Static_assert(CHECK_QUICK == 0 && CHECK_FULL == 1, "the words of --level are in this order");

static struct {
    struct on_demand_options check;
    enum form form;
    const char *db;
} options;

static const struct option_spec option_table[] = {
    {"level", OPTION_ENUM(options.check.level, "LEVEL", "quick|full"),
     .help = "quick is the default; full tests all free memory with ten patterns, and every pair "
             "of GPUs"},
    {"drained", OPTION_FLAG(options.check.drained_too),
     .help = "also check this machine's drained GPUs, which stay drained"},
    OUTPUT_OPTION(options.form, FORMS_OF_ROWS),
    DB_OPTION(options.db),
    {0},
};

static void show_progress(void *bar, double fraction)
{
    progress_update(bar, (uint64_t)(fraction * BAR_STEPS));
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct context *context = invocation_context(invocation, options.db, error);
    if (!context)
        return false;
    struct progress bar = progress_start(stderr, "checking", BAR_STEPS, clock_seconds);
    options.check.ref = invocation->operands.count ? invocation->operands.items[0] : NULL;
    options.check.progress = show_progress;
    options.check.context = &bar;
    struct device_checks results = {0};
    bool done = check_on_demand(context, &options.check, &results, error);
    progress_clear(&bar);
    if (!done)
        return false;

    struct terminal terminal = terminal_open(stdout);
    report_checks(context->arena, &terminal, options.form, &results);
    if (verdicts_count(&results, VERDICT_FAILED))
        invocation->exit_status = STATUS_CHECK_FAILED;
    return true;
}

const struct command check_command = {
    .name = "check",
    .summary = "test a placement's devices, or this machine's free GPUs",
    .operands = "[REF]",
    .examples =
        "dpengine check  # test every free GPU of this machine\n"
        "dpengine check llama --level full  # test all the memory of a placement's GPUs\n"
        "dpengine check --drained -o csv  # test drained GPUs too, and list every finding\n",
    .description =
        "Tests each device's memory, arithmetic and copies, and reads the faults that the "
        "driver reports. All the devices are checked at once, and nobody else gets them "
        "meanwhile. It also lists the network ports, and records all the findings.\n\n"
        "If a device fails, the exit status is 4 and the device is drained, unless its host "
        "is at fault. A slow or busy device is reported, but not drained.\n\n"
        "Nothing is run on a GPU that is in use or that another user holds: only its counters "
        "are read. A placement's other hosts are reached through srun or mpirun.",
    .options = option_table,
    .most_operands = 1,
    .run = run,
};

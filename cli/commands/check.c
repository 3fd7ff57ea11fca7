#include "cli/command.h"
#include "os/clock.h"
#include "report/checks.h"
#include "report/pairs.h"
#include "report/progress.h"
#include "workflow/check/on_demand.h"
#include "workflow/check/verdicts.h"
#include "workflow/run/pairs.h"

enum { BAR_STEPS = 100 };

_Static_assert(CHECK_QUICK == 0 && CHECK_FULL == 1, "the words of --level are in this order");

static struct {
    struct on_demand_options check;
    bool tests_pairs;
    struct pairs_options pairs;
    enum form form;
    const char *db;
} options;

static const struct option_spec option_table[] = {
    {"level", OPTION_ENUM(options.check.level, "LEVEL", "quick|full"),
     .help = "quick is the default; full tests all free memory with ten patterns, and every pair "
             "of GPUs"},
    {"drained", OPTION_FLAG(options.check.drained_too),
     .help = "also check this machine's drained GPUs, which stay drained"},
    {"pairs", OPTION_FLAG(options.tests_pairs),
     .help = "instead, run COMMAND on pairs of the placement's hosts, and name the hosts with "
             "which it fails or is slow"},
    {"timeout", OPTION_DURATION(options.pairs.timeout_seconds),
     .help = "with --pairs, fail a test that lasts longer than this"},
    {"srun-option", OPTION_TEXTS(options.pairs.srun_options, "OPTION"),
     .help = "with --pairs, give this option to the srun that starts the tests"},
    OUTPUT_OPTION(options.form, FORMS_OF_ROWS),
    DB_OPTION(options.db),
    {0},
};

static void show_progress(void *bar, double fraction)
{
    progress_update(bar, (uint64_t)(fraction * BAR_STEPS));
}

static bool read_pair_options(const struct invocation *invocation, struct error *error)
{
    static const char example[] = "dpengine check llama --pairs -- python all_reduce.py";
    const char *problem = NULL;
    options.pairs.command = invocation->trailing;
    if (!options.tests_pairs)
        problem = "a command and its options go with --pairs";
    else if (!invocation->operands.count)
        problem = "--pairs needs a placement";
    else if (!options.pairs.command.count)
        problem = "--pairs needs a command, after --";
    else if (option_given(invocation, &options.check.level) || options.check.drained_too)
        problem = "--level and --drained do not go with --pairs";
    else if (option_given(invocation, &options.pairs.timeout_seconds) &&
             !options.pairs.timeout_seconds)
        problem = "--timeout must be at least 1s";
    if (!problem)
        return true;
    error_fail(error, STATUS_INPUT, "%s", problem);
    return error_help(error, "%s", example);
}

// The tests' own output is not shown, so this is a launcher's.
static bool write_launcher_output(enum task_stream stream, const char *bytes, size_t length)
{
    (void)stream;
    return fwrite(bytes, 1, length, stderr) == length;
}

static bool run_pairs(struct invocation *invocation, struct context *context, struct error *error)
{
    struct pair_search search;
    if (!read_pair_options(invocation, error) ||
        !pairs_check(context, invocation->operands.items[0], &options.pairs,
                     &(struct run_listener){.on_output = write_launcher_output}, &search, error))
        return false;
    struct terminal terminal = terminal_open(stdout);
    report_pairs(context->arena, &terminal, options.form, &search);
    LIST_EACH (host, &search.hosts)
        if (pair_verdict_blames(host->verdict) || host->verdict == PAIRED_UNKNOWN || !search.rounds)
            invocation->exit_status = STATUS_CHECK_FAILED;
    return true;
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct context *context = invocation_context(invocation, options.db, error);
    if (!context)
        return false;
    if (options.tests_pairs || options.pairs.timeout_seconds || options.pairs.srun_options.count ||
        invocation->trailing.count)
        return run_pairs(invocation, context, error);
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
    .operands = "[REF] [-- COMMAND...]",
    .examples =
        "dpengine check  # test every free GPU of this machine\n"
        "dpengine check llama --level full  # test all the memory of a placement's GPUs\n"
        "dpengine check --drained -o csv  # test drained GPUs too, and list every finding\n"
        "dpengine check llama --pairs -- python all_reduce.py  # find the host with a bad link\n",
    .description =
        "Tests each device's memory, arithmetic and copies, and reads the faults that the "
        "driver reports. All the devices are checked at once, and nobody else gets them "
        "meanwhile. It also lists the network ports, and records all the findings.\n\n"
        "If a device fails, the exit status is 4 and the device is drained, unless its host "
        "is at fault. A slow or busy device is reported, but not drained.\n\n"
        "Nothing is run on a GPU that is in use or that another user holds: only its counters "
        "are read. A placement's other hosts are reached through srun, ssh or mpirun.\n\n"
        "With --pairs, COMMAND starts once on each of two hosts, for many pairs at a time. Hosts "
        "whose test fails or is slow are then paired with good ones. The exit status is 4 if a "
        "host is at fault, or if that cannot be told. Nothing is drained.",
    .options = option_table,
    .most_operands = 1,
    .takes_trailing = true,
    .run = run,
};

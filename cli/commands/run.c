#include <signal.h>
#include <string.h>

#include "base/units.h"
#include "cli/plan_options.h"
#include "report/placement.h"
#include "workflow/run/monitor.h"
#include "workflow/run/run.h"

static bool read_request(const struct invocation *invocation, struct run_options *options,
                         struct error *error)
{
    struct quick_request quick = {
        .gpus = invocation_option(invocation, "gpus"),
        .name = invocation_option(invocation, "name"),
        .memory = invocation_option(invocation, "memory"),
        .share = invocation_option(invocation, "share"),
        .model = invocation_option(invocation, "model"),
    };
    options->bare = quick.gpus;
    if (invocation->operands.count + options->bare != 1) {
        error_fail(error, STATUS_INPUT, "run takes either a request file or --gpus");
        return error_help(error,
                          "put -- before the command: dpengine run --gpus 1 -- python train.py");
    }
    if (!quick.gpus && (quick.name || quick.memory || quick.share || quick.model)) {
        error_fail(error, STATUS_INPUT, "--name, --memory, --share and --model go with --gpus");
        return error_help(error, "a request file has keys of the same names");
    }
    if (quick.gpus && !options->command.count && !options->plan.dry_run) {
        error_fail(error, STATUS_INPUT, "there is no command to run");
        return error_help(error, "dpengine run --gpus %s -- python train.py", quick.gpus);
    }
    return !quick.gpus ||
           (options->plan.request_source = run_quick_request(invocation->arena, &quick, error));
}

static bool read_wait(const struct invocation *invocation, int64_t *seconds, struct error *error)
{
    const char *text = invocation_option(invocation, "wait");
    const struct strings *operands = &invocation->operands;
    for (size_t i = 0; text && !*text && i < operands->count; i++)
        if (units_parse_duration(operands->items[i], (struct place){0}, seconds, error)) {
            error_fail(error, STATUS_INPUT, "the time goes straight after --wait");
            return error_help(error, "write --wait=%s", operands->items[i]);
        }
    *seconds = text ? WAIT_FOR_EVER : 0;
    return !text || !*text || units_parse_duration(text, (struct place){0}, seconds, error) ||
           error_note(error, "that is the value of --wait");
}

// Standard output is the tasks', unless the plan was asked for.
static bool show_placement(void *context, const struct placement *placement,
                           const struct usage *others, struct error *error)
{
    const struct invocation *invocation = context;
    const char *output = invocation_option(invocation, "output");
    bool prints = output || !placement->id;
    struct terminal out = terminal_open(stdout), errors = terminal_open(stderr);
    if (prints)
        report_placement(&out, form_named(output),
                         &(struct placement_view){.placement = placement,
                                                  .others = others,
                                                  .db = invocation_option(invocation, "db")});
    if (!prints || form_named(output) != FORM_TABLE)
        report_placement_caveats(&errors, placement);
    return output_flush(error);
}

// The user typed options, and has no file to look at or to add a key to.
static void hide_made_up_request(struct error *error, const struct source *request)
{
    if (error->place.source == request)
        error->place = (struct place){0};
    if (error->help && strstr(error->help, "soft_placement"))
        error->help = NULL;
    static const struct pair options[] = {{"devices_per_task:", "--gpus"}, {"memory:", "--memory"}};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        size_t length = strlen(options[i].key);
        if (error->help && strncmp(error->help, options[i].key, length) == 0)
            error_help(error, "%s%s", options[i].value, error->help + length);
    }
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct run_options options = {.plan = plan_options_of(invocation),
                                  .command = invocation->trailing,
                                  .on_placed = show_placement,
                                  .context = invocation};
    struct context *context = invocation_context(invocation, error);
    if (!context || !read_wait(invocation, &options.wait_seconds, error) ||
        !read_request(invocation, &options, error))
        return false;
    struct run_outcome outcome;
    if (!run_request(context, &options, &outcome, error)) {
        if (options.bare)
            hide_made_up_request(error, options.plan.request_source);
        return false;
    }
    // A shell leaves a loop on Ctrl-C only if its command died of that, not if it exited with 130.
    if (outcome.interrupted && outcome.status == 128 + SIGINT)
        signals_die_of_interrupt();
    invocation->exit_status = outcome.status;
    return true;
}

const struct command run_command = {
    .name = "run",
    .summary = "place a job, start it on those devices, and release them when it ends",
    .operands = "[FILE] [-- COMMAND...]",
    .examples = "dpengine run --gpus 2 -- python train.py  # on the best free pair\n"
                "dpengine run --gpus 1 --share 0.5 --wait=2h -- ./eval.sh  # queue for half a GPU\n"
                "dpengine run job.yaml  # every task of every job, with its rank and devices\n",
    .description =
        "Plans and checks as `plan` does, starts every task, and holds the devices until the last "
        "process of the run has gone. No run on the same machine gets them meanwhile, whichever "
        "store it uses. Other hosts are reached through srun inside a Slurm allocation, and "
        "through mpirun elsewhere.\n\n"
        "COMMAND is for the jobs that have no `command`; if all have one, it replaces theirs. If "
        "you hold a plan of the request's name, the run takes it up and leaves it held.\n\n"
        "If a task fails, the others of its replica number are stopped. The exit status is that "
        "of the first task to fail, or 125 if dpengine itself fails or finds no room.",
    .options =
        (const struct option_spec[]){
            {.name = "gpus", .argument = "N", .help = "instead of a file: one task with N GPUs"},
            {.name = "name", .argument = "NAME", .help = "with --gpus: the placement's name"},
            {.name = "memory",
             .argument = "SIZE",
             .help = "with --gpus: the memory that each needs"},
            {.name = "share",
             .argument = "FRACTION",
             .help = "with --gpus: how much of each to hold"},
            {.name = "model",
             .argument = "MODEL",
             .help = "with --gpus: their model, such as A100"},
            {.name = "wait",
             .argument = "TIME",
             .argument_optional = true,
             .help = "wait for room, first come first served"},
            PLAN_OPTIONS,
            {.name = "output",
             .letter = 'o',
             .argument = "FORM",
             .choices = "table|json|csv|html",
             .help = "print the plan first, in this form"},
            OPTION_DB,
            {0},
        },
    .most_operands = SIZE_MAX, // so that a command without "--" gets its own help
    .takes_trailing = true,
    .failure_status = RUN_FAILED,
    .run = run,
};

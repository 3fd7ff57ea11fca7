#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "cli/each.h"
#include "cli/plan_options.h"
#include "cli/raw_output.h"
#include "report/placement.h"
#include "workflow/run/gpus_request.h"
#include "workflow/run/monitor.h"
#include "workflow/run/run.h"

static struct {
    struct run_options run;
    struct gpus_request typed; // its values become a request, and are parsed as part of that
    bool detach;
    enum form form;
    const char *db;
} options = {.run.plan.is_for_run = true};

#define RULES options.run.plan.run

static const struct option_spec option_table[] = {
    {"gpus", OPTION_TEXT(options.typed.gpus, "N"),
     .help = "run one task on N GPUs, with no request file"},
    GPUS_OPTIONS(options.typed),
    {"wait", OPTION_DURATION_OR(options.run.wait_seconds, WAIT_FOR_EVER),
     .help = "if the devices are taken, queue for them, for at most TIME; users take turns"},
    {"detach", OPTION_FLAG(options.detach),
     .help = "print the run's id and return; the run waits for room and outlives your login"},
    {"each", OPTION_TEXT(options.run.each, "FILE"),
     .help = "make a run of each line of this file, a shell command; they wait for room, and "
             "start in order"},
    {"max", OPTION_COUNT(options.run.most_at_once, "N", 1, MAX_LINES_AT_ONCE),
     .help = "with --each, run at most N lines at once"},
    {"time", OPTION_TIME_LIMIT(RULES.time_seconds),
     .help = "stop the run when it has run for so long; the wait for room does not count"},
    {"env", OPTION_TEXTS(options.run.env, "NAME[=VALUE]"),
     .help = "give the tasks this variable, on any host; may be repeated"},
    {"restarts", OPTION_COUNT(RULES.restarts, "N", 0, MAX_RESTARTS),
     .help =
         "after a failure, replace what is at fault and start the replica again, up to N times"},
    {"spares", OPTION_COUNT(RULES.spares, "N", 0, MAX_HOSTS),
     .help = "hold and check N more hosts, to replace those that fail"},
    {"hang-after", OPTION_DURATION(RULES.hang_after_seconds),
     .help = "count a replica as failed if it prints no line for so long"},
    {"progress", OPTION_TEXT(RULES.progress, "REGEX"),
     .help = "count only the lines that match this as signs of progress"},
    {"on-drain", OPTION_TEXT(RULES.on_drain, "COMMAND"),
     .help = "run this shell command after each drain, with DPENGINE_HOST, DPENGINE_GPU and "
             "DPENGINE_REASON"},
    {"pairs", OPTION_TEXT(RULES.pairs, "COMMAND"),
     .help =
         "first run this shell command on pairs of hosts, and replace those that fail or are slow"},
    {"log-dir", OPTION_TEXT(RULES.log_dir, "DIR"),
     .help = "also write each task's output to a file for each attempt, with times"},
    {"terminal-ranks", OPTION_TEXT(RULES.terminal_ranks, "LIST"),
     .help = "show the output of only these ranks, such as 0,8-15"},
    {"srun-option", OPTION_TEXTS(RULES.srun_options, "OPTION"),
     .help = "pass this option to the srun that starts the tasks; may be repeated"},
    PLAN_OPTIONS(options.run.plan),
    {"output", 'o', OPTION_ENUM(options.form, "FORM", FORMS_OF_PLACEMENT),
     .help = "print the plan in this format before the tasks start"},
    DB_OPTION(options.db),
    {0},
};

// From the request file, or from --gpus and the options that go with it.
static bool choose_request(const struct invocation *invocation, struct run_options *run,
                           struct error *error)
{
    const struct gpus_request *typed = &options.typed;
    run->plan.request_path = invocation->operands.count ? invocation->operands.items[0] : NULL;
    run->from_gpus_option = typed->gpus;
    if (invocation->operands.count + run->from_gpus_option != 1) {
        error_fail(error, STATUS_INPUT, "run takes either a request file or --gpus");
        return error_help(error,
                          "put -- before the command: dpengine run --gpus 1 -- python train.py");
    }
    if (!typed->gpus &&
        (typed->name || typed->memory || typed->share || typed->model || typed->host)) {
        error_fail(error, STATUS_INPUT,
                   "--name, --memory, --share, --model and --host go with --gpus");
        return error_help(error, "a request file has keys of the same names");
    }
    if (typed->gpus && !run->command.count && !run->each && !run->plan.dry_run) {
        error_fail(error, STATUS_INPUT, "there is no command to run");
        return error_help(error, "dpengine run --gpus %s -- python train.py", typed->gpus);
    }
    return !typed->gpus ||
           (run->plan.request_source = gpus_request_yaml(invocation->arena, typed, error));
}

// In `--wait 2h`, the time would be taken for the request file.
static bool check_wait(const struct invocation *invocation, struct error *error)
{
    if (options.run.wait_seconds != WAIT_FOR_EVER)
        return true;
    LIST_EACH (operand, &invocation->operands) {
        int64_t seconds;
        if (units_parse_duration(*operand, (struct place){0}, &seconds, error)) {
            error_fail(error, STATUS_INPUT, "the time goes straight after --wait");
            return error_help(error, "write --wait=%s", *operand);
        }
    }
    return true;
}

// Standard output belongs to the tasks, so the plan goes there only with -o or in a dry run.
static bool show_placement(void *context, const struct placement *placement,
                           const struct usage *others, struct error *error)
{
    const struct invocation *invocation = context;
    bool prints = option_given(invocation, &options.form) || !placement->id;
    struct terminal out = terminal_open(stdout), errors = terminal_open(stderr);
    if (prints)
        report_placement(
            &out, options.form,
            &(struct placement_view){.placement = placement, .others = others, .db = options.db});
    if (!prints || options.form != FORM_TABLE)
        report_placement_caveats(&errors, placement);
    return output_flush(error);
}

static bool write_output(enum task_stream of_task, const char *bytes, size_t length)
{
    int stream = of_task == TASK_OUTPUT ? STDOUT_FILENO : STDERR_FILENO;
    return raw_output_write(stream, bytes, length);
}

// Every user can see a process's arguments.
static void hide_values(struct arena *arena, struct strings *variables)
{
    LIST_EACH (variable, variables) {
        char *value = strchr(*variable, '=');
        *variable = text_format(arena, "%s", *variable);
        if (value)
            memset(value + 1, '*', strlen(value + 1));
    }
}

static bool print_id(int64_t id, struct error *error)
{
    printf("%jd\n", (intmax_t)id);
    return output_flush(error);
}

// What a run is told before it detaches is shown to its user, and again in its log.
static struct {
    struct arena *arena; // NULL once it has detached
    void (*print)(const char *notice);
    struct strings notices;
} early;

static void keep_notice(const char *notice)
{
    if (early.arena)
        LIST_ADD(early.arena, &early.notices, text_format(early.arena, "%s", notice));
    early.print(notice);
}

static void repeat_notices(void)
{
    early.arena = NULL;
    print_notices(&early.notices);
}

// Two processes return from this. `*is_caller` is set in the one that has nothing left to do.
static bool begin_detaching(struct invocation *invocation, struct context *context, bool *is_caller,
                            struct error *error)
{
    if (option_given(invocation, &options.form)) {
        error_fail(error, STATUS_INPUT, "--detach prints only the run's id, so it takes no -o");
        return error_help(error, "once the run has started, type `dpengine show ID -o json`");
    }
    if (!option_given(invocation, &options.run.wait_seconds))
        options.run.wait_seconds = WAIT_FOR_EVER;
    struct run_detachment *detachment = NEW(invocation->arena, struct run_detachment);
    *detachment = (struct run_detachment){.on_accepted = print_id, .on_detached = repeat_notices};
    early.arena = invocation->arena;
    early.print = context->on_notice;
    context->on_notice = keep_notice;
    options.run.detachment = detachment;
    int status;
    if (!detachment_begin(invocation->arena, &detachment->process, &status, error))
        return false;
    *is_caller = status >= 0;
    invocation->exit_status = MAX(status, 0);
    return true;
}

static bool run(struct invocation *invocation, struct error *error)
{
    options.run.command = invocation->trailing;
    hide_values(invocation->arena, &options.run.env);
    options.run.plan.has_restarts = option_given(invocation, &RULES.restarts);
    options.run.plan.has_spares = option_given(invocation, &RULES.spares);
    if (option_given(invocation, &RULES.hang_after_seconds) && !RULES.hang_after_seconds)
        return error_fail(error, STATUS_INPUT, "--hang-after must be at least 1s");
    options.run.listener =
        (struct run_listener){invocation, show_placement, .on_output = write_output};
    struct context *context = invocation_context(invocation, options.db, error);
    if (!context || !check_wait(invocation, error) ||
        !each_prepare(invocation, &options.run, options.typed.gpus ? &options.typed.name : NULL,
                      error) ||
        !choose_request(invocation, &options.run, error))
        return false;
    bool is_caller = false;
    if (options.detach && !options.run.plan.dry_run &&
        !begin_detaching(invocation, context, &is_caller, error))
        return false;
    if (is_caller)
        return true;
    struct run_outcome outcome;
    if (!(options.run.each ? each_run(invocation, context, &options.run, &outcome, error)
                           : run_request(context, &options.run, &outcome, error))) {
        if (options.run.from_gpus_option)
            gpus_request_reword(options.run.plan.request_source, error);
        return false;
    }
    // A shell leaves a loop on Ctrl-C only if its command died of that, not if it exited with 130.
    if (outcome.interrupted && outcome.status == 128 + SIGINT)
        signals_die_of(SIGINT);
    invocation->exit_status = outcome.status;
    return true;
}

const struct command run_command = {
    .name = "run",
    .summary = "place a job, start it, and release its devices when it ends",
    .operands = "[FILE] [-- COMMAND...]",
    .examples =
        "dpengine run --gpus 2 -- python train.py  # run on the best two free GPUs\n"
        "dpengine run --gpus 1 --share 0.5 --wait=2h -- ./eval.sh  # queue for half a GPU\n"
        "dpengine run --gpus 1 --detach --time 8h -- python train.py  # go on after you log out\n"
        "dpengine run --gpus 1 --each commands.txt  # a run for each line, as GPUs come free\n"
        "dpengine run job.yaml  # start every task in the request, on its planned devices\n"
        "dpengine run job.yaml --restarts 10 --spares 1 --hang-after 10m  # outlast failures\n",
    .description =
        "Plans and checks as `plan` does, starts every task, and holds the devices until the "
        "run's last process has ended. No other run on the same machine gets them meanwhile, "
        "even if it uses another store. Other hosts are reached through srun inside a Slurm "
        "allocation, and through ssh or mpirun elsewhere.\n\n"
        "Jobs that have no `command` in the request run COMMAND. If every job has one, "
        "COMMAND replaces them all. If you hold a plan with the request's name, the run uses "
        "that plan, which stays held afterwards.\n\n"
        "If a task fails, the rest of its replica is stopped and its devices are checked. The exit "
        "status is that of the first task to fail, in a replica that is not started again. It is "
        "124 after a hang or at the time limit, 143 after `cancel`, and 125 if a host is lost, "
        "dpengine itself fails, or the request does "
        "not fit.",
    .options = option_table,
    .most_operands = SIZE_MAX, // so that a command without "--" gets its own help
    .takes_trailing = true,
    .failure_status = RUN_FAILED,
    .run = run,
};

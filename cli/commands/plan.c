#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "cli/plan_options.h"
#include "cli/shell_line.h"
#include "report/placement.h"
#include "workflow/pool/survey.h"
#include "workflow/run/shell_hold.h"

static struct {
    struct plan_options plan;
    struct gpus_request typed; // its values become a request, and are parsed as part of that
    enum form form;
    const char *db;
} options;

static const struct option_spec option_table[] = {
    {"gpus", OPTION_TEXT(options.typed.gpus, "N"),
     .help = "hold N GPUs of this machine with no request file, and print the line to eval"},
    {"hold", OPTION_TEXT(options.typed.hold, "TIME"),
     .help = "with --gpus, release them after so long, such as 4h"},
    GPUS_OPTIONS(options.typed),
    PLAN_OPTIONS(options.plan),
    OUTPUT_OPTION(options.form, FORMS_OF_PLACEMENT),
    DB_OPTION(options.db),
    {0},
};

// What to type after `dpengine plan` to record this dry run.
static struct strings words_to_record(struct arena *arena, const struct plan_options *plan)
{
    struct strings words = {0};
    if (!plan->request_path || text_equal(plan->request_path, "-"))
        return words;
    LIST_ADD(arena, &words, plan->request_path);
    if (plan->cluster_path) {
        LIST_ADD(arena, &words, "--cluster");
        LIST_ADD(arena, &words, plan->cluster_path);
    }
    if (plan->no_check)
        LIST_ADD(arena, &words, "--no-check");
    if (plan->fresh)
        LIST_ADD(arena, &words, "--fresh");
    return words;
}

// JSON, CSV and HTML go to a file or a program, so the user is told the id and the caveats on
// standard error. That comes first, in case the output is interrupted.
static void print_id_and_caveats(const struct context *context, const struct placement *placement,
                                 enum form form)
{
    if (placement->id && placement->replaced_id)
        context_notice(context, "placement %" PRId64 " replaces %" PRId64, placement->id,
                       placement->replaced_id);
    else if (placement->id && form != FORM_JSON)
        context_notice(context, "recorded as placement %" PRId64, placement->id);
    struct terminal terminal = terminal_open(stderr);
    report_placement_caveats(&terminal, placement);
}

static bool print(const struct context *context, const struct placement_view *view,
                  const struct machine *machine, struct error *error)
{
    enum form form = options.form;
    if (form == FORM_TABLE && options.typed.gpus) {
        shell_line_print(context, view->placement, machine, options.db);
        return output_flush(error);
    }
    if (form != FORM_TABLE)
        print_id_and_caveats(context, view->placement, form);
    struct terminal terminal = terminal_open(stdout);
    report_placement(&terminal, form, view);
    return output_flush(error);
}

// From the request file, or from --gpus and the options that go with it.
static bool choose_request(const struct invocation *invocation, const struct context *context,
                           struct error *error)
{
    const struct gpus_request *typed = &options.typed;
    if (invocation->operands.count + (typed->gpus != NULL) != 1) {
        error_fail(error, STATUS_INPUT, "plan takes either a request FILE or --gpus");
        return error_help(error, "`dpengine plan job.yaml`, or `dpengine plan --gpus 1 --hold 4h`");
    }
    uint64_t count;
    if (typed->gpus &&
        !units_parse_count(typed->gpus, (struct place){0}, 1, MAX_GPUS, &count, error))
        return error_note(error, "that is the value of --gpus");
    if (typed->gpus)
        return shell_hold_prepare(context, *typed, &options.plan, error);
    if (typed->hold || typed->name || typed->memory || typed->share || typed->model ||
        typed->host) {
        error_fail(error, STATUS_INPUT,
                   "--hold, --name, --memory, --share, --model and --host go with --gpus");
        return error_help(error, "a request file has keys for each of them");
    }
    options.plan.request_path = invocation->operands.items[0];
    return true;
}

static bool plan(struct invocation *invocation, struct error *error)
{
    struct context *context = invocation_context(invocation, options.db, error);
    if (!context || !choose_request(invocation, context, error))
        return false;
    struct planner *planner = planner_open(context, &options.plan, error);
    if (!planner)
        return false;

    struct placement placement;
    bool done = planner_place(planner, &(struct plan_run){0}, &placement, error);
    if (done) {
        context_update_time(context);
        struct placement_view view = {
            .placement = &placement,
            .others = planner_usage(planner),
            .now = context->now,
            .plan_arguments = words_to_record(invocation->arena, &options.plan),
            .db = options.db,
        };
        done = print(context, &view, planner_machine(planner), error);
        if (!done)
            planner_withdraw(planner, &placement, error);
    }
    // A first look, from which `gpus` can tell that the hold was never used.
    bool looks = done && placement.id && options.typed.gpus && planner_machine(planner);
    planner_close(planner);
    if (looks)
        survey_take(context, &(struct survey){0}, &(struct error){.arena = context->arena});
    return done;
}

static bool run(struct invocation *invocation, struct error *error)
{
    if (plan(invocation, error))
        return true;
    if (options.typed.gpus && options.plan.request_source)
        gpus_request_reword(options.plan.request_source, error);
    return false;
}

// It goes by the words, since a mistyped option may have ended their parsing.
static void after_failure(const struct invocation *invocation, char *const *words)
{
    bool is_for_shell = false;
    for (; *words; words++)
        is_for_shell |= strncmp(*words, "--g", strlen("--g")) == 0;
    const char *form = option_as_typed(invocation, &options.form);
    if (!is_for_shell || (form && !text_equal(form, "table")))
        return;
    const struct context *context =
        invocation_context(invocation, option_as_typed(invocation, &options.db),
                           &(struct error){.arena = invocation->arena});
    shell_line_print_failure(invocation->arena, context ? context->store_path : NULL);
}

const struct command plan_command = {
    .name = "plan",
    .summary = "place a request, check its devices, and hold them",
    .operands = "[FILE]",
    .examples = "dpengine plan job.yaml  # place, check, record and hold\n"
                "dpengine plan job.yaml --cluster new.yaml --dry-run  # see how it would fit\n"
                "dpengine plan job.yaml -o html > plan.html  # explore the plan in a browser\n"
                "dpengine plan --gpus 1 --hold 4h  # for a notebook; prints the line to eval\n",
    .description =
        "Gives every rank of the request a device. If some rank cannot have one, nothing is "
        "placed. The placement holds its devices until it is released, or until the time in "
        "the request's `hold:` has passed.\n\n"
        "The chosen devices are checked first: those on this machine, and inside a Slurm "
        "allocation those on every host. A device that fails is drained, unless its host is "
        "at fault. Ranks on failed or busy devices are placed again, and the other ranks "
        "stay.\n\n"
        "If you already hold a plan of the same name, the new one replaces it and moves as "
        "few ranks as it can. If the new one does not fit or fails its checks, you keep the "
        "old one.\n\n"
        "With --gpus it prints only a line that sets CUDA_VISIBLE_DEVICES, for "
        "`eval \"$(dpengine plan --gpus 1 --hold 4h)\"`. The same command extends the hold, on the "
        "same GPUs. If it fails, so does the eval, and the shell sees only GPUs that it still "
        "holds.\n\n"
        "If the output cannot be written, a new placement is released again. One that "
        "replaced another stays held, and the error gives its id.",
    .options = option_table,
    .most_operands = 1,
    .run = run,
    .after_failure = after_failure,
};

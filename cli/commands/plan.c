#include <inttypes.h>

#include "cli/plan_options.h"
#include "report/placement.h"

static struct {
    struct plan_options plan;
    enum form form;
    const char *db;
} options;

static const struct option_spec option_table[] = {
    PLAN_OPTIONS(options.plan),
    OUTPUT_OPTION(options.form, FORMS_OF_PLACEMENT),
    DB_OPTION(options.db),
    {0},
};

// What to type after `dpengine plan` to record this dry run.
static struct strings words_to_record(struct arena *arena, const struct plan_options *plan)
{
    struct strings words = {0};
    if (text_equal(plan->request_path, "-"))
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
                  struct error *error)
{
    enum form form = options.form;
    if (form != FORM_TABLE)
        print_id_and_caveats(context, view->placement, form);
    struct terminal terminal = terminal_open(stdout);
    report_placement(&terminal, form, view);
    return output_flush(error);
}

static bool run(struct invocation *invocation, struct error *error)
{
    options.plan.request_path = invocation->operands.items[0];
    struct context *context = invocation_context(invocation, options.db, error);
    struct planner *planner = context ? planner_open(context, &options.plan, error) : NULL;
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
        done = print(context, &view, error);
        if (!done)
            planner_withdraw(planner, &placement, error);
    }
    planner_close(planner);
    return done;
}

const struct command plan_command = {
    .name = "plan",
    .summary = "place a request, check its devices, and hold them",
    .operands = "FILE",
    .examples = "dpengine plan job.yaml  # place, check, record and hold\n"
                "dpengine plan job.yaml --cluster new.yaml --dry-run  # see how it would fit\n"
                "dpengine plan job.yaml -o html > plan.html  # explore the plan in a browser\n",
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
        "If the output cannot be written, a new placement is released again. One that "
        "replaced another stays held, and the error gives its id.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};

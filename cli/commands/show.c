#include <unistd.h>

#include "base/units.h"
#include "cli/command.h"
#include "report/placement.h"
#include "workflow/audit/shown_run.h"
#include "workflow/load.h"

static struct {
    const char *rank; // parsed once the placement is loaded, which gives its range
    const char *job;
    bool request, cluster, run;
    enum form form;
    const char *db;
} options;

static const struct option_spec option_table[] = {
    {"rank", OPTION_TEXT(options.rank, "N"), .help = "print only this rank of each replica"},
    {"job", OPTION_TEXT(options.job, "NAME"),
     .help = "with --rank, print only the rank of this job"},
    {"request", OPTION_FLAG(options.request), .help = "print the request that it was planned from"},
    {"cluster", OPTION_FLAG(options.cluster), .help = "print the cluster that it was planned on"},
    {"run", OPTION_FLAG(options.run), .help = "print only its run: the command and how it ended"},
    OUTPUT_OPTION(options.form, FORMS_OF_PLACEMENT),
    DB_OPTION(options.db),
    {0},
};

static bool check_combination(const struct invocation *invocation, struct error *error)
{
    static const void *const exclusive[][2] = {
        {&options.request, &options.cluster}, {&options.request, &options.form},
        {&options.request, &options.rank},    {&options.cluster, &options.form},
        {&options.cluster, &options.rank},    {&options.run, &options.request},
        {&options.run, &options.cluster},     {&options.run, &options.rank},
    };
    for (size_t i = 0; i < COUNT_OF(exclusive); i++) {
        const void *first = exclusive[i][0], *second = exclusive[i][1];
        if (option_given(invocation, first) && option_given(invocation, second)) {
            error_fail(error, STATUS_INPUT, "--%s does not go with --%s",
                       option_name(invocation, first), option_name(invocation, second));
            return error_help(error, "keep one of them");
        }
    }
    if (!options.rank && options.job) {
        error_fail(error, STATUS_INPUT, "--job needs --rank");
        return error_help(error, "add --rank N; `-o csv` lists every rank with its job");
    }
    if (options.run && options.form == FORM_HTML) {
        error_fail(error, STATUS_INPUT, "--run does not go with -o html");
        return error_help(error, "keep one of them");
    }
    if (options.rank && options.form == FORM_HTML) {
        error_fail(error, STATUS_INPUT, "--rank does not go with -o html");
        return error_help(error, "leave --rank out, and search for the rank on the page");
    }
    return true;
}

static bool show_text(const char *text)
{
    if (!text)
        return false;
    // A file gets the exact bytes. On a terminal, control characters are escaped.
    if (isatty(STDOUT_FILENO))
        terminal_write(&(struct terminal){.file = stdout}, STYLE_PLAIN, text);
    else
        fputs(text, stdout);
    return true;
}

static bool show_rank(struct arena *arena, const struct placement *placement, struct error *error)
{
    const char *name = options.job;
    struct strings names = {0};
    uint32_t ranks = 0;
    LIST_EACH (job, &placement->plan.request->jobs) {
        LIST_ADD(arena, &names, job->name);
        if (!name || text_equal(name, job->name))
            ranks = MAX(ranks, job->ranks);
    }
    if (!ranks) {
        const char *closest = text_closest(name, names.items, names.count);
        error_fail(error, STATUS_INPUT, "the placement has no job \"%s\"", name);
        return closest ? error_help(error, "did you mean \"%s\"?", closest)
                       : error_help(error, "leave --job out to see that rank of every job");
    }
    uint64_t rank;
    if (!units_parse_count(options.rank, (struct place){0}, 0, ranks - 1, &rank, error))
        return error_note(error, "--rank counts from 0 within a replica");
    struct terminal terminal = terminal_open(stdout);
    report_rank(&terminal, options.form, placement, name, (uint32_t)rank);
    return true;
}

static bool show_run(const struct context *context, const char *ref, struct error *error)
{
    struct run_row run;
    if (!shown_run_find(context, ref, &run, error))
        return false;
    struct terminal terminal = terminal_open(stdout);
    report_run(&terminal, options.form, &run, context->now, options.db);
    return true;
}

// `error` says why `ref` has no placement, and stands unless it is a run that has had none. The
// page and the CSV are of devices, so for those it always stands.
static bool show_unplaced_run(const struct context *context, const char *ref, struct error *error)
{
    struct run_row run;
    if (error->status != STATUS_INPUT || options.form == FORM_HTML ||
        !shown_run_find(context, ref, &run, &(struct error){.arena = context->arena}) ||
        run.placement_id)
        return false;
    if (options.form == FORM_CSV)
        return error_help(error, "add --run for the run's own row, with its command and state");
    struct terminal terminal = terminal_open(stdout);
    report_run(&terminal, options.form, &run, context->now, options.db);
    return true;
}

// A name means its newest placement, though the user may be thinking of a run that has none.
static void tell_of_newer_run(const struct context *context, const char *ref, int64_t placement)
{
    struct run_row run;
    if (shown_run_find(context, ref, &run, &(struct error){.arena = context->arena}) &&
        !run.placement_id && run.id > placement)
        context_notice(context, "your newer run %jd of that name is %s", (intmax_t)run.id,
                       run.state == RUN_IS_WAITING ? "waiting" : "over, and was never placed");
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct context *context = invocation_context(invocation, options.db, error);
    if (!context || !check_combination(invocation, error))
        return false;
    const char *ref = invocation->operands.items[0];
    if (options.request)
        return show_text(placement_open_request(context, ref, error));
    if (options.cluster)
        return show_text(placement_open_cluster(context, ref, error));

    if (options.run)
        return show_run(context, ref, error);

    enum form form = options.form;
    struct placement placement;
    if (options.rank)
        return placement_open(context, ref, &placement, error) &&
               show_rank(invocation->arena, &placement, error);

    struct placement_view view = {.placement = &placement, .now = context->now, .db = options.db};
    bool shows_others = form == FORM_TABLE || form == FORM_HTML;
    if (!placement_open_among_others(context, ref, &placement, shows_others ? &view.others : NULL,
                                     error))
        return show_unplaced_run(context, ref, error);
    if (text_equal(ref, placement.plan.request->name))
        tell_of_newer_run(context, ref, placement.id);
    struct terminal terminal = terminal_open(stdout);
    report_placement(&terminal, form, &view);
    return true;
}

const struct command show_command = {
    .name = "show",
    .summary = "print a recorded placement or run",
    .operands = "REF",
    .examples = "dpengine show llama  # your newest placement of that name\n"
                "dpengine show 7 --rank 317  # the GPU that one rank had\n"
                "dpengine show 7 -o csv  # every rank's host and GPU\n"
                "dpengine show 7 --request > job.yaml  # get its request back\n",
    .description =
        "Prints a placement as `plan` printed it, whether it is still held or has ended. The "
        "store keeps a copy of the request and the cluster, so you do not need their files. "
        "The values of the request's `env` are never stored.\n\n"
        "For a run it also gives the command and the exit status. A run that is waiting, or that "
        "was never placed, has only those.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};

#include "report/audit/history.h"
#include "cli/command.h"
#include "report/audit/gpu_hours.h"
#include "report/audit/suspects.h"
#include "report/audit/trace.h"
#include "workflow/audit/gpu_hours.h"
#include "workflow/audit/history.h"
#include "workflow/audit/suspects.h"
#include "workflow/audit/trace.h"

static struct {
    struct history_query query;
    struct period at, since, until;
    const char *test, *sweep;
    bool runs, failed, events, checks, usage, common, trace;
    enum form form;
    const char *db;
} options = {.until.last = END_OF_TIME};

static const struct option_spec option_table[] = {
    {"name", OPTION_TEXT(options.query.name, "NAME"),
     .help = "list only placements with this name"},
    {"user", OPTION_TEXT(options.query.user, "USER"), .help = "list only this user's placements"},
    {"host", OPTION_TEXT(options.query.host, "HOSTS"),
     .help = "list only placements on any of these hosts"},
    {"gpu", OPTION_TEXT(options.query.gpu, "GPU"),
     .help = "list only placements on this GPU: a physical index, HOST:INDEX or a UUID"},
    {"at", OPTION_TIME(options.at), .help = "list only placements held at this time"},
    {"since", OPTION_TIME(options.since),
     .help = "list only placements held at or after this time"},
    {"until", OPTION_TIME(options.until),
     .help = "list only placements held at or before this time"},
    {"limit", OPTION_COUNT(options.query.limit, "N", 1, UINT32_MAX),
     .note = "--limit is the most rows to list", .help = "list only the newest N"},
    {"runs", OPTION_FLAG(options.runs),
     .help = "list runs instead, including those that wait or were never placed"},
    {"failed", OPTION_FLAG(options.failed),
     .help = "list only the runs that failed, which leaves out those that were cancelled"},
    {"sweep", OPTION_TEXT(options.sweep, "REF"), .help = "list only the runs of this run's sweep"},
    {"events", OPTION_FLAG(options.events),
     .help = "list events instead, such as refusals, drains and releases"},
    {"checks", OPTION_FLAG(options.checks), .help = "list the findings of checks instead"},
    {"test", OPTION_TEXT(options.test, "TEST"),
     .help = "with --checks, list only the findings of this test"},
    {"usage", OPTION_FLAG(options.usage), .help = "add up GPU-hours by user"},
    {"common", OPTION_FLAG(options.common),
     .help = "list the hosts and GPUs that all the REFs used, with the likeliest cause of their "
             "failures first"},
    {"trace", OPTION_FLAG(options.trace), .help = "print the placements as a trace for `simulate`"},
    OUTPUT_OPTION(options.form, FORMS_OF_ROWS),
    DB_OPTION(options.db),
    {0},
};

// The options that list something other than placements, and the options that each cannot go with.
static const struct {
    const bool *flag;
    const void *refused[5];
} listings[] = {
    {&options.runs, {&options.test}},
    {&options.events, {&options.test}},
    {&options.checks, {0}},
    {&options.usage,
     {&options.test, &options.query.host, &options.query.gpu, &options.query.limit}},
    {&options.trace, {&options.test}},
    {&options.common,
     {&options.test, &options.query.host, &options.query.gpu, &options.query.limit}},
};

static bool fail_clash(const struct invocation *invocation, const void *one, const void *other,
                       struct error *error)
{
    error_fail(error, STATUS_INPUT, "--%s cannot go with --%s", option_name(invocation, one),
               option_name(invocation, other));
    return error_help(error, "leave one of them out");
}

static bool check_combination(const struct invocation *invocation, struct error *error)
{
    const bool *chosen = NULL;
    for (size_t i = 0; i < COUNT_OF(listings); i++) {
        if (!*listings[i].flag)
            continue;
        if (chosen)
            return fail_clash(invocation, listings[i].flag, chosen, error);
        chosen = listings[i].flag;
        for (const void *const *refused = listings[i].refused; *refused; refused++)
            if (option_given(invocation, *refused))
                return fail_clash(invocation, *refused, chosen, error);
    }
    const void *of_runs = options.failed ? (void *)&options.failed : &options.sweep;
    if (option_given(invocation, of_runs) && chosen && chosen != &options.runs)
        return fail_clash(invocation, of_runs, chosen, error);
    if (!chosen && options.test) {
        error_fail(error, STATUS_INPUT, "--test narrows a list of checks");
        return error_help(error, "add --checks");
    }
    const char *form = option_as_typed(invocation, &options.form);
    if (options.trace && form && options.form != FORM_CSV) {
        error_fail(error, STATUS_INPUT, "a trace is always CSV");
        return error_help(error, "leave out -o %s", form);
    }
    return true;
}

static bool check_operands(const struct invocation *invocation, struct error *error)
{
    const struct strings *operands = &invocation->operands;
    if (options.common && !operands->count) {
        error_fail(error, STATUS_INPUT, "--common needs the placements to compare");
        return error_help(error, "name them: dpengine history --common 12 15 19");
    }
    if (!options.common && operands->count) {
        error_fail(error, STATUS_INPUT, "unexpected argument \"%s\"", operands->items[0]);
        return error_help(error, "put a name after --name, and quotes around a time with spaces");
    }
    return true;
}

static bool set_query_times(const struct invocation *invocation, struct error *error)
{
    const char *since = option_as_typed(invocation, &options.since);
    const char *until = option_as_typed(invocation, &options.until);
    bool at = option_given(invocation, &options.at);
    if (at && (since || until)) {
        error_fail(error, STATUS_INPUT, "--at cannot go with --since or --until");
        return error_help(error, "use --at for a moment, or the other two for a period");
    }
    options.query.since = at ? options.at.first : options.since.first;
    options.query.until = at ? options.at.last : options.until.last;
    if (options.query.since > options.query.until) {
        error_fail(error, STATUS_INPUT, "--since %s is later than --until %s", since, until);
        return error_help(error, "swap them");
    }
    return true;
}

// Placements, runs, events or findings.
static bool print_list(const struct context *context, const struct terminal *terminal,
                       struct error *error)
{
    struct history_query query = options.query;
    struct history_format format = {options.form,
                                    .one_screen = options.form == FORM_TABLE && !query.limit,
                                    .now = context->now};
    if (format.one_screen)
        query.limit = HISTORY_SCREEN_LIMIT;

    if (options.runs || options.failed || options.sweep) {
        struct run_rows runs;
        if (!history_list_runs(context, &query, options.sweep, options.failed, &runs, error))
            return false;
        report_run_history(context->arena, terminal, format, &runs, options.failed);
    } else if (options.events) {
        struct event_rows events;
        if (!history_list_events(context, &query, &events, error))
            return false;
        report_event_history(context->arena, terminal, format, &events);
    } else if (options.checks) {
        struct finding_rows findings;
        if (!history_list_findings(context, &query, options.test, &findings, error))
            return false;
        report_finding_history(context->arena, terminal, format, &findings);
    } else {
        struct placement_rows placements;
        if (!history_list_placements(context, &query, options.form == FORM_TABLE, &placements,
                                     error))
            return false;
        report_placement_history(context->arena, terminal, format, &placements);
    }
    return true;
}

static bool run(struct invocation *invocation, struct error *error)
{
    if (!check_combination(invocation, error) || !check_operands(invocation, error))
        return false;
    const struct context *context = invocation_context(invocation, options.db, error);
    if (!context || !set_query_times(invocation, error))
        return false;

    struct terminal terminal = terminal_open(stdout);
    if (options.usage) {
        struct gpu_hours_rows users;
        if (!gpu_hours_by_user(context, &options.query, &users, error))
            return false;
        report_gpu_hours(context->arena, &terminal, options.form, &users);
    } else if (options.common) {
        struct suspect_rows suspects;
        if (!suspects_find(context, &invocation->operands, &options.query, &suspects, error))
            return false;
        report_suspects(context->arena, &terminal, options.form, &suspects);
    } else if (options.trace) {
        struct trace_rows jobs;
        if (!trace_from_history(context, &options.query, &jobs, error))
            return false;
        report_trace(context->arena, &terminal, &jobs);
    } else {
        return print_list(context, &terminal, error);
    }
    return true;
}

const struct command history_command = {
    .name = "history",
    .summary = "list past placements, runs, events and checks",
    .operands = "[--common REF...]",
    .examples =
        "dpengine history --failed --sweep 12  # which lines of that sweep failed, and how\n"
        "dpengine history --host gpu07 --gpu 3 --at '2027-01-02 03:00'  # who held that GPU then\n"
        "dpengine history --events --name llama  # what happened to it, refusals included\n"
        "dpengine history --checks --gpu gpu07:3  # what that GPU's checks have measured\n"
        "dpengine history --common 12 15 19  # find the GPU that three failed runs shared\n"
        "dpengine history --usage --since '30d ago'  # GPU-hours by user\n",
    .description =
        "Lists every user's placements, the oldest first. A table shows only the newest 20. "
        "JSON and CSV give them all, with the columns of the store's `placements` view. The "
        "options that pick placements also pick runs, events and findings. `--runs`, `--failed` "
        "and `--sweep` give rows of the `runs` view.\n\n"
        "A TIME can be \"2027-01-02 03:00\", \"yesterday 14:00\", \"2h ago\", or a date "
        "alone, which means that whole day. ISO 8601's T, seconds, Z and offsets are "
        "accepted. A time with no offset is local time. Times are printed in UTC.",
    .options = option_table,
    .most_operands = SIZE_MAX,
    .run = run,
};

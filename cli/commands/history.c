#include <string.h>

#include "cli/command.h"
#include "workflow/audit/audit.h"

// What is listed instead of placements, and the options that make no sense with it.
struct view {
    const char *option;
    bool (*list)(const struct context *, const struct history_options *, struct error *);
    const char *refused[5];
};

static const struct view views[] = {
    {"events", audit_events, {"test"}},
    {"checks", audit_checks, {0}},
    {"usage", audit_usage, {"test", "host", "gpu", "limit"}},
    {"trace", audit_trace, {"test"}},
    {"common", NULL, {"test", "host", "gpu", "limit"}},
};

static bool fail_clash(const char *one, const char *other, struct error *error)
{
    error_fail(error, STATUS_INPUT, "--%s cannot go with --%s", one, other);
    return error_help(error, "leave one of them out");
}

static bool choose_view(const struct invocation *invocation, const struct view **chosen,
                        struct error *error)
{
    for (const struct view *view = views; view < views + COUNT_OF(views); view++) {
        if (!invocation_option(invocation, view->option))
            continue;
        if (*chosen)
            return fail_clash(view->option, (*chosen)->option, error);
        for (const char *const *refused = view->refused; *refused; refused++)
            if (invocation_option(invocation, *refused))
                return fail_clash(*refused, view->option, error);
        *chosen = view;
    }
    if (!*chosen && invocation_option(invocation, "test")) {
        error_fail(error, STATUS_INPUT, "--test narrows a list of checks");
        return error_help(error, "add --checks");
    }
    const char *form = invocation_option(invocation, "output");
    if (invocation_option(invocation, "trace") && form && strcmp(form, "csv") != 0) {
        error_fail(error, STATUS_INPUT, "a trace is always CSV");
        return error_help(error, "leave out -o %s", form);
    }
    return true;
}

static bool check_operands(const struct invocation *invocation, struct error *error)
{
    const struct strings *operands = &invocation->operands;
    bool common = invocation_option(invocation, "common");
    if (common && !operands->count) {
        error_fail(error, STATUS_INPUT, "--common needs the placements to compare");
        return error_help(error, "name them: dpengine history --common 12 15 19");
    }
    if (!common && operands->count) {
        error_fail(error, STATUS_INPUT, "unexpected argument \"%s\"", operands->items[0]);
        return error_help(error, "put a name after --name, and quotes around a time with spaces");
    }
    return true;
}

static bool run(struct invocation *invocation, struct error *error)
{
    const struct view *view = NULL;
    if (!choose_view(invocation, &view, error) || !check_operands(invocation, error))
        return false;
    struct history_options options = {
        .name = invocation_option(invocation, "name"),
        .user = invocation_option(invocation, "user"),
        .host = invocation_option(invocation, "host"),
        .gpu = invocation_option(invocation, "gpu"),
        .at = invocation_option(invocation, "at"),
        .since = invocation_option(invocation, "since"),
        .until = invocation_option(invocation, "until"),
        .limit = invocation_option(invocation, "limit"),
        .test = invocation_option(invocation, "test"),
        .form = form_named(invocation_option(invocation, "output")),
    };
    const struct context *context = invocation_context(invocation, error);
    if (!context)
        return false;
    if (view && !view->list)
        return audit_common(context, &invocation->operands, &options, error);
    return (view ? view->list : audit_placements)(context, &options, error);
}

const struct command history_command = {
    .name = "history",
    .summary = "list past placements, events and checks",
    .operands = "[--common REF...]",
    .examples =
        "dpengine history --host gpu07 --gpu 3 --at '2027-01-02 03:00'  # who held that GPU then\n"
        "dpengine history --events --name llama  # what befell it, and why it was refused\n"
        "dpengine history --checks --gpu gpu07:3  # what that GPU's checks have measured\n"
        "dpengine history --common 12 15 19  # the bad card behind three failed runs\n"
        "dpengine history --usage --since '30d ago'  # GPU-hours by user\n",
    .description =
        "Lists every user's placements, the oldest first. A table shows the newest 20; JSON and "
        "CSV give all, as rows of the `placements` view.\n\n"
        "A TIME is \"2027-01-02 03:00\", with T, seconds, Z or an offset if wanted; a date alone, "
        "for that whole day; \"yesterday 14:00\"; or \"2h ago\". With no offset it is local time. "
        "Times are printed in UTC.",
    .options =
        (const struct option_spec[]){
            {.name = "name", .argument = "NAME", .help = "only those of this name"},
            {.name = "user", .argument = "USER", .help = "only this user's"},
            {.name = "host", .argument = "HOSTS", .help = "only those on any of these hosts"},
            {.name = "gpu",
             .argument = "GPU",
             .help = "only those on this GPU: a physical index, HOST:INDEX or a UUID"},
            {.name = "at", .argument = "TIME", .help = "only those held at this time"},
            {.name = "since", .argument = "TIME", .help = "only those held at or after this time"},
            {.name = "until", .argument = "TIME", .help = "only those held at or before this time"},
            {.name = "limit", .argument = "N", .help = "only the newest N"},
            {.name = "events", .help = "list events instead: refusals, drains, releases and more"},
            {.name = "checks", .help = "list what checks have found instead"},
            {.name = "test", .argument = "TEST", .help = "with --checks, only this test"},
            {.name = "usage", .help = "add up GPU-hours by user"},
            {.name = "common",
             .help = "rank the hosts and GPUs that the REFs all used, the likeliest culprit first"},
            {.name = "trace", .help = "write the placements as a trace for `simulate`"},
            OPTION_OUTPUT("table|json|csv"),
            OPTION_DB,
            {0},
        },
    .most_operands = SIZE_MAX,
    .run = run,
};

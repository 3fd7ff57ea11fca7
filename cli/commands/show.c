#include <unistd.h>

#include "cli/command.h"
#include "report/placement.h"
#include "workflow/load.h"

static bool show_input(const struct invocation *invocation, const struct context *context,
                       struct error *error)
{
    const char *ref = invocation->operands.items[0];
    bool wants_request = invocation_option(invocation, "request");
    if (invocation_option(invocation, "output") ||
        (wants_request && invocation_option(invocation, "cluster"))) {
        error_fail(error, STATUS_INPUT, "--request, --cluster and --output exclude each other");
        return error_help(error, "keep one of them");
    }
    const char *text = wants_request ? placement_open_request(context, ref, error)
                                     : placement_open_cluster(context, ref, error);
    if (!text)
        return false;
    // A file must get the very bytes; only a terminal has to be kept from escapes in them.
    struct terminal terminal = terminal_open(stdout);
    if (isatty(STDOUT_FILENO))
        terminal_write(&terminal, STYLE_PLAIN, text);
    else
        fputs(text, stdout);
    return true;
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct context *context = invocation_context(invocation, error);
    if (!context)
        return false;
    if (invocation_option(invocation, "request") || invocation_option(invocation, "cluster"))
        return show_input(invocation, context, error);

    enum form form = form_named(invocation_option(invocation, "output"));
    struct placement placement;
    struct placement_view view = {
        .placement = &placement, .now = context->now, .db = invocation_option(invocation, "db")};
    bool shows_others = form == FORM_TABLE || form == FORM_HTML;
    if (!placement_open_among_others(context, invocation->operands.items[0], &placement,
                                     shows_others ? &view.others : NULL, error))
        return false;
    struct terminal terminal = terminal_open(stdout);
    report_placement(&terminal, form, &view);
    return true;
}

const struct command show_command = {
    .name = "show",
    .summary = "print a recorded placement",
    .operands = "REF",
    .examples = "dpengine show llama  # your newest placement of that name\n"
                "dpengine show 7 -o csv  # every rank's host and GPU\n"
                "dpengine show 7 --request > job.yaml  # get its request back\n",
    .description = "Prints a placement, held or ended, as `plan` printed it. The store keeps the "
                   "request and the cluster, so their files need not exist any more. Values under "
                   "`env` are never kept.",
    .options =
        (const struct option_spec[]){
            {.name = "request", .help = "print the request that it was planned from"},
            {.name = "cluster", .help = "print the cluster that it was planned on"},
            OPTION_OUTPUT("table|json|csv|html"),
            OPTION_DB,
            {0},
        },
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};

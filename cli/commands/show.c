#include <unistd.h>

#include "base/units.h"
#include "cli/command.h"
#include "report/placement.h"
#include "workflow/load.h"

static bool check_combination(const struct invocation *invocation, struct error *error)
{
    static const char *const exclusive[][2] = {
        {"request", "cluster"}, {"request", "output"}, {"request", "rank"},
        {"cluster", "output"},  {"cluster", "rank"},
    };
    for (size_t i = 0; i < COUNT_OF(exclusive); i++) {
        const char *first = exclusive[i][0], *second = exclusive[i][1];
        if (invocation_option(invocation, first) && invocation_option(invocation, second)) {
            error_fail(error, STATUS_INPUT, "--%s does not go with --%s", first, second);
            return error_help(error, "keep one of them");
        }
    }
    bool has_rank = invocation_option(invocation, "rank");
    if (!has_rank && invocation_option(invocation, "job")) {
        error_fail(error, STATUS_INPUT, "--job needs --rank");
        return error_help(error, "add --rank N; `-o csv` lists every rank with its job");
    }
    if (has_rank && text_equal(invocation_option(invocation, "output"), "html")) {
        error_fail(error, STATUS_INPUT, "--rank does not go with -o html");
        return error_help(error, "leave --rank out, and search for the rank on the page");
    }
    return true;
}

static bool show_text(const char *text)
{
    if (!text)
        return false;
    // A file must get the very bytes; only a terminal has to be kept from escapes in them.
    if (isatty(STDOUT_FILENO))
        terminal_write(&(struct terminal){.file = stdout}, STYLE_PLAIN, text);
    else
        fputs(text, stdout);
    return true;
}

static bool show_rank(const struct invocation *invocation, enum form form,
                      const struct placement *placement, struct error *error)
{
    const char *name = invocation_option(invocation, "job");
    struct strings names = {0};
    uint32_t ranks = 0;
    LIST_EACH (job, &placement->plan.request->jobs) {
        LIST_ADD(invocation->arena, &names, job->name);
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
    if (!units_parse_count(invocation_option(invocation, "rank"), (struct place){0}, 0, ranks - 1,
                           &rank, error))
        return error_note(error, "--rank counts from 0 within a replica");
    struct terminal terminal = terminal_open(stdout);
    report_rank(&terminal, form, placement, name, (uint32_t)rank);
    return true;
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct context *context = invocation_context(invocation, error);
    if (!context || !check_combination(invocation, error))
        return false;
    const char *ref = invocation->operands.items[0];
    if (invocation_option(invocation, "request"))
        return show_text(placement_open_request(context, ref, error));
    if (invocation_option(invocation, "cluster"))
        return show_text(placement_open_cluster(context, ref, error));

    enum form form = form_named(invocation_option(invocation, "output"));
    struct placement placement;
    if (invocation_option(invocation, "rank"))
        return placement_open(context, ref, &placement, error) &&
               show_rank(invocation, form, &placement, error);

    struct placement_view view = {
        .placement = &placement, .now = context->now, .db = invocation_option(invocation, "db")};
    bool shows_others = form == FORM_TABLE || form == FORM_HTML;
    if (!placement_open_among_others(context, ref, &placement, shows_others ? &view.others : NULL,
                                     error))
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
                "dpengine show 7 --rank 317  # the GPU that one rank had\n"
                "dpengine show 7 -o csv  # every rank's host and GPU\n"
                "dpengine show 7 --request > job.yaml  # get its request back\n",
    .description = "Prints a placement, held or ended, as `plan` printed it. The store keeps the "
                   "request and the cluster, so their files need not exist any more. Values under "
                   "`env` are never kept.",
    .options =
        (const struct option_spec[]){
            {.name = "rank", .argument = "N", .help = "print only this rank, of every replica"},
            {.name = "job", .argument = "NAME", .help = "with --rank: of this job only"},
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

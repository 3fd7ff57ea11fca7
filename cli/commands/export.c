#include <malloc.h>

#include "cli/command.h"
#include "report/export/export.h"
#include "workflow/load.h"

static struct {
    struct export_options export;
    enum { AS_SHELL, AS_JSON } syntax;
    const char *db;
} options = {.export = {.replica = EXPORT_ALL, .task = EXPORT_ALL}};

static const struct option_spec option_table[] = {
    {"to", OPTION_WORD(options.export.kind, "KIND", EXPORT_KINDS),
     .help = "write for this launcher (required)"},
    {"job", OPTION_TEXT(options.export.job, "NAME"), .help = "export only this job"},
    {"replica", OPTION_COUNT(options.export.replica, "N", 0, MAX_RANKS),
     .help = "export only this replica"},
    {"task", OPTION_COUNT(options.export.task, "N", 0, MAX_RANKS), .help = "export only this task"},
    {"cluster-spec", OPTION_FLAG(options.export.cluster_spec),
     .help = "with --to tf-config, print only the cluster part, once for each replica"},
    {"image", OPTION_TEXT(options.export.image, "IMAGE"),
     .help = "with --to kubernetes, use this container image"},
    OUTPUT_OPTION(options.syntax, "shell|json"),
    DB_OPTION(options.db),
    {0},
};

// Refuses `what` if it was given with any other kind of export than these.
static bool only_for(bool given, const char *what, const char *kind, const char *other_kind,
                     struct error *error)
{
    const char *chosen = options.export.kind;
    if (!given || text_equal(chosen, kind) || text_equal(chosen, other_kind))
        return true;
    error_fail(error, STATUS_INPUT, "%s means nothing with --to %s", what, chosen);
    return error_help(error, "it goes with --to %s", kind);
}

static bool check_combination(const struct export_options *export, struct error *error)
{
    if (!export->kind) {
        error_fail(error, STATUS_INPUT, "export needs --to");
        return error_help(error, "add --to " EXPORT_KINDS);
    }
    return only_for(export->json, "-o json", "env", "tf-config", error) &&
           only_for(export->cluster_spec, "--cluster-spec", "tf-config", NULL, error) &&
           only_for(export->image, "--image", "kubernetes", NULL, error) &&
           only_for(export->command.count, "a command", "kubernetes", "torchrun", error);
}

static bool run(struct invocation *invocation, struct error *error)
{
    options.export.json = options.syntax == AS_JSON;
    options.export.command = invocation->trailing;
    struct placement placement;
    struct strings notices = {0};
    struct context *context = invocation_context(invocation, options.db, error);
    if (!context || !check_combination(&options.export, error) ||
        !placement_open(context, invocation->operands.items[0], &placement, error))
        return false;
    // Reading a large cluster leaves many megabytes free, in pieces too small for the list of
    // tasks.
    malloc_trim(0);
    if (!export_write(invocation->arena, stdout, &placement, &options.export, &notices, error) ||
        !output_flush(error))
        return false;
    if (placement.ended_at)
        context_notice(context, "placement %jd has ended, so others may have its devices by now",
                       (intmax_t)placement.id);
    print_notices(&notices);
    return true;
}

const struct command export_command = {
    .name = "export",
    .summary = "write a placement for another launcher",
    .operands = "REF [-- COMMAND...]",
    .examples = "dpengine export llama --to torchrun >start.sh  # a script to run on each host\n"
                "dpengine export llama --to env --task 3  # one task's variables, for a shell\n"
                "dpengine export llama --to slurm >hosts  # a file for SLURM_HOSTFILE\n"
                "dpengine export llama --to kubernetes --image train:v2 -- python train.py\n",
    .description =
        "Prints what another launcher needs to start the placement's tasks on the planned "
        "devices, with the planned ranks. If that launcher would reorder the ranks or cannot "
        "express the placement, the export fails and names a kind that works.\n\n"
        "The values of a request's `env` are never stored, so you have to supply them. An "
        "exported script stops unless those variables are set, and a Kubernetes manifest "
        "reads them from a Secret.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = 1,
    .takes_trailing = true,
    .run = run,
};

#include <malloc.h>

#include "base/units.h"
#include "cli/command.h"
#include "report/export/export.h"
#include "workflow/load.h"

static bool number_option(const struct invocation *invocation, const char *name, uint32_t *number,
                          struct error *error)
{
    const char *text = invocation_option(invocation, name);
    uint64_t value = EXPORT_ALL;
    if (text && !units_parse_count(text, (struct place){0}, 0, MAX_RANKS, &value, error))
        return error_note(error, "that is the value of --%s", name);
    *number = (uint32_t)value;
    return true;
}

static bool only_for(const struct export_options *options, bool given, const char *what,
                     const char *kind, const char *other_kind, struct error *error)
{
    if (!given || text_equal(options->kind, kind) || text_equal(options->kind, other_kind))
        return true;
    error_fail(error, STATUS_INPUT, "%s means nothing with --to %s", what, options->kind);
    return error_help(error, "it goes with --to %s", kind);
}

static bool read_options(const struct invocation *invocation, struct export_options *options,
                         struct error *error)
{
    *options = (struct export_options){
        .kind = invocation_option(invocation, "to"),
        .job = invocation_option(invocation, "job"),
        .json = text_equal(invocation_option(invocation, "output"), "json"),
        .cluster_spec = invocation_option(invocation, "cluster-spec"),
        .image = invocation_option(invocation, "image"),
        .command = invocation->trailing,
    };
    if (!options->kind) {
        error_fail(error, STATUS_INPUT, "export needs --to");
        return error_help(error, "add --to " EXPORT_KINDS);
    }
    return number_option(invocation, "replica", &options->replica, error) &&
           number_option(invocation, "task", &options->task, error) &&
           only_for(options, options->json, "-o json", "env", "tf-config", error) &&
           only_for(options, options->cluster_spec, "--cluster-spec", "tf-config", NULL, error) &&
           only_for(options, options->image, "--image", "kubernetes", NULL, error) &&
           only_for(options, options->command.count, "a command", "kubernetes", "torchrun", error);
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct export_options options;
    struct placement placement;
    struct strings notices = {0};
    struct context *context = invocation_context(invocation, error);
    if (!context || !read_options(invocation, &options, error) ||
        !placement_open(context, invocation->operands.items[0], &placement, error))
        return false;
    // Reading a large cluster leaves many megabytes free, in pieces too small for the list of
    // tasks.
    malloc_trim(0);
    if (!export_write(invocation->arena, stdout, &placement, &options, &notices, error) ||
        !output_flush(error))
        return false;
    if (placement.ended_at)
        context_notice(context, "placement %jd has ended, so others may have its devices by now",
                       (intmax_t)placement.id);
    LIST_EACH (notice, &notices)
        context_notice(context, "%s", *notice);
    return true;
}

const struct command export_command = {
    .name = "export",
    .summary = "write a placement for another launcher",
    .operands = "REF [-- COMMAND...]",
    .examples = "dpengine export llama --to torchrun >start.sh  # to run on each host\n"
                "dpengine export llama --to env --task 3  # one task's variables, for a shell\n"
                "dpengine export llama --to slurm >hosts  # a SLURM_HOSTFILE\n"
                "dpengine export llama --to kubernetes --image train:v2 -- python train.py\n",
    .description =
        "Prints what another launcher needs to start the placement's tasks on its devices, with "
        "its ranks. If that launcher would reorder the ranks or cannot express the placement, "
        "export refuses, and names a form that works.\n\n"
        "Values under `env` are never stored. Scripts stop unless you have set those variables, "
        "and Kubernetes manifests take them from a Secret.",
    .options =
        (const struct option_spec[]){
            {.name = "to", .argument = "KIND", .choices = EXPORT_KINDS, .help = "the launcher"},
            {.name = "job", .argument = "NAME", .help = "only this job"},
            {.name = "replica", .argument = "N", .help = "only this replica"},
            {.name = "task", .argument = "N", .help = "only this task"},
            {.name = "cluster-spec", .help = "tf-config: only the cluster, once for each replica"},
            {.name = "image", .argument = "IMAGE", .help = "kubernetes: the container image"},
            OPTION_OUTPUT("shell|json"),
            OPTION_DB,
            {0},
        },
    .least_operands = 1,
    .most_operands = 1,
    .takes_trailing = true,
    .run = run,
};

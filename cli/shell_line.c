#include "cli/shell_line.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/hostlist.h"
#include "base/sort.h"
#include "base/units.h"
#include "report/error.h"
#include "report/escape.h"
#include "report/placement.h"
#include "workflow/run/shell_hold.h"

// $SHELL would not do: it also says tcsh in a bash that was started from there.
static bool parent_is_csh(struct arena *arena)
{
    char path[PATH_MAX] = "";
    return readlink(text_format(arena, "/proc/%d/exe", getppid()), path, sizeof path - 1) > 0 &&
           strstr(basename(path), "csh");
}

// fish has `export` too.
static const char *assignments(struct arena *arena, const struct pairs *variables)
{
    bool is_csh = parent_is_csh(arena);
    struct strings parts = {0};
    LIST_EACH (variable, variables)
        LIST_ADD(arena, &parts,
                 text_format(arena, is_csh ? "setenv %s %s" : "%s=%s", variable->key,
                             escape_shell(arena, variable->value)));
    return is_csh ? text_join(arena, &parts, "; ")
                  : text_format(arena, "export %s", text_join(arena, &parts, " "));
}

// "GPUs 2-3 of lab1".
static const char *gpus_text(struct arena *arena, const struct plan *plan)
{
    uint32_t count = plan->request->jobs.items->ranks,
             *physical = NEW_ARRAY(arena, uint32_t, count);
    const struct device *devices = plan->jobs->devices;
    for (uint32_t i = 0; i < count; i++)
        physical[i] = (uint32_t)devices[i].physical;
    sort_items(physical, count, NULL);
    return text_format(arena, "GPU%s %s of %s", text_plural(count),
                       hostlist_fold_numbers(arena, physical, count),
                       plan->cluster->hosts.items[devices->host].name);
}

static void tell_of_hold(const struct context *context, const struct placement *placement,
                         const char *db)
{
    struct arena *arena = context->arena;
    int64_t left = placement->expires_at - placement->created_at;
    context_notice(context, "placement %" PRId64 " holds %s %s%s", placement->id,
                   gpus_text(arena, &placement->plan),
                   placement->expires_at ? "for " : "until it is released",
                   placement->expires_at ? units_duration(arena, left) : "");
    if (placement->replaced_id)
        context_notice(context, "for a second hold beside it, give another --name");
    context_notice(context, "%s`dpengine release %s%s%s` ends it",
                   placement->expires_at ? "the same command extends it, and " : "",
                   escape_shell(arena, placement->plan.request->name), db ? " --db " : "",
                   db ? escape_shell(arena, db) : "");
}

void shell_line_print_failure(struct arena *arena, const char *store_path)
{
    if (isatty(STDOUT_FILENO))
        return;
    struct pairs variables = shell_hold_variables_of_failure(arena, store_path);
    if (!variables.count) {
        puts("false");
        return;
    }
    struct terminal errors = terminal_open(stderr);
    report_notice(&errors, "the shell that evaluates this sees no GPU until it has a hold");
    printf("%s; false\n", assignments(arena, &variables));
}

void shell_line_print(const struct context *context, const struct placement *placement,
                      const struct machine *machine, const char *db)
{
    struct arena *arena = context->arena;
    const struct plan *plan = &placement->plan;
    struct terminal errors = terminal_open(stderr);
    report_placement_caveats(&errors, placement);
    if (!placement->id) {
        context_notice(context, "this is a dry run, which would hold %s", gpus_text(arena, plan));
        if (!isatty(STDOUT_FILENO))
            puts("false");
        return;
    }
    tell_of_hold(context, placement, db);
    bool is_here = plan->jobs->devices->host == plan->cluster->local_host;
    struct pairs variables = shell_hold_variables(arena, placement, is_here ? machine : NULL);
    if (!is_here) {
        context_notice(context, "to use it, type there: %s", assignments(arena, &variables));
        shell_line_print_failure(arena, context->store_path);
        return;
    }
    if (isatty(STDOUT_FILENO))
        context_notice(context, "paste this line, or next time type eval \"%s\"",
                       parent_is_csh(arena) ? "`dpengine plan --gpus ...`"
                                            : "$(dpengine plan --gpus ...)");
    puts(assignments(arena, &variables));
}

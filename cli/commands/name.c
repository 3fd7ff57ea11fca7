#include <stdio.h>

#include "cli/command.h"
#include "engine/name.h"

static struct {
    bool soft;
} options;

static const struct option_spec option_table[] = {
    {"soft", OPTION_FLAG(options.soft),
     .help = "drop device ids and types that conflict, as soft placement does"},
    {0},
};

static bool fail_conflict(const struct name_merge *merge, const char *text,
                          enum name_conflict conflict, struct error *error)
{
    error_fail(error, STATUS_INPUT, "cannot merge \"%s\" into \"%s\": %s", text,
               device_name_text(error->arena, &merge->name), name_conflict_text(conflict));
    if (conflict == NAME_TYPES || conflict == NAME_IDS)
        return error_help(error, "add --soft to drop what conflicts");
    return error_help(error, "leave one of them out: a name has one job, one replica and one task");
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct name_merge merge = {.name = DEVICE_NAME_ANY};
    LIST_EACH (text, &invocation->operands) {
        struct device_name name;
        if (!device_name_parse_typed(*text, (struct place){0}, &name, error))
            return false;
        enum name_conflict conflict = name_merge_add(&merge, &name, options.soft);
        if (conflict)
            return fail_conflict(&merge, *text, conflict, error);
    }
    puts(device_name_text(invocation->arena, &merge.name));
    return true;
}

const struct command name_command = {
    .name = "name",
    .summary = "merge device names, and print the result",
    .operands = "NAME...",
    .examples = "dpengine name /job:worker/task:3 cuda:1  # /job:worker/task:3/device:GPU:1\n"
                "dpengine name --soft /gpu:0 /gpu:1  # /device:GPU:*, since the ids conflict\n",
    .description =
        "Merges device names in the way that `plan` merges a job's name with those in its "
        "rules. It prints the result in canonical form, or / if nothing is left. The order of "
        "the names does not matter. If they conflict, the exit status is 2.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};

#include "cli/each.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/sweep_file.h"
#include "report/escape.h"
#include "workflow/sweep/sweep.h"

static const char *typed_value(const struct invocation *invocation, const char *name)
{
    const struct option_spec *options = invocation->command->options;
    for (size_t i = 0; options[i].name; i++)
        if (text_equal(options[i].name, name))
            return invocation->typed[i];
    return NULL;
}

// The command that runs the failed lines again has to read it again.
static bool check_is_lasting(const char *what, const char *path, struct error *error)
{
    struct stat status;
    if (!path ||
        (!text_equal(path, "-") && (stat(path, &status) != 0 || !S_ISFIFO(status.st_mode))))
        return true;
    error_fail(error, STATUS_INPUT, "a sweep's %s cannot come from a pipe or standard input", what);
    return error_help(error, "save it in a file; the lines can come from there, with --each -");
}

bool each_prepare(const struct invocation *invocation, struct run_options *run, const char **name,
                  struct error *error)
{
    if (!run->each && run->most_at_once) {
        error_fail(error, STATUS_INPUT, "--max goes with --each");
        return error_help(error, "dpengine run --gpus 1 --each commands.txt --max 4");
    }
    if (!run->each)
        return true;
    if (run->command.count) {
        error_fail(error, STATUS_INPUT, "with --each, the commands are the file's lines");
        return error_help(error, "write the whole command on each line, and none after --");
    }
    if (!name && !invocation->operands.count) {
        error_fail(error, STATUS_INPUT, "--each needs to be told what each line runs on");
        return error_help(error, "dpengine run --gpus 1 --each %s",
                          escape_shell(error->arena, run->each));
    }
    if (typed_value(invocation, "output") && !run->plan.dry_run) {
        error_fail(error, STATUS_INPUT, "a sweep has a plan for each line, so it takes no -o");
        return error_help(error, "afterwards, type `dpengine history --sweep ID -o json`");
    }
    if (!check_is_lasting("request", name ? NULL : invocation->operands.items[0], error) ||
        !check_is_lasting("cluster", run->plan.cluster_path, error))
        return false;
    if (name && !*name)
        *name = sweep_file_name(invocation->arena, run->each);
    if (!option_given(invocation, &run->wait_seconds))
        run->wait_seconds = WAIT_FOR_EVER;
    return true;
}

static void add_option(struct text *text, const struct option_spec *option, const char *value)
{
    text_add_format(text, " --%s", option->name);
    if (*value)
        text_add_format(text, "%c%s", option->argument_optional || *value == '-' ? '=' : ' ',
                        escape_shell(text->arena, value));
}

static const char *command_again(const struct invocation *invocation, const struct run_options *run,
                                 const struct sweep_outcome *outcome)
{
    struct arena *arena = invocation->arena;
    struct text text = {.arena = arena};
    // A detached sweep's summary is read from anywhere.
    char *folder = run->detachment ? getcwd(NULL, 0) : NULL;
    if (folder)
        text_add_format(&text, "cd %s && ", escape_shell(arena, folder));
    free(folder);
    text_add_format(&text, "%s run", outcome->summary.program);
    LIST_EACH (operand, &invocation->operands)
        text_add_format(&text, " %s", escape_shell(arena, *operand));
    const struct option_spec *options = invocation->command->options;
    for (const struct option_spec *option = options; option->name; option++) {
        const char *value = invocation->typed[option - options];
        if (text_equal(option->name, "name") && run->from_gpus_option)
            value = outcome->summary.name;
        if (option->type == OPTION_IS_TEXTS) {
            LIST_EACH (item, (const struct strings *)option->field)
                add_option(&text, option, *item);
        } else if (value && option->field != &run->each) {
            add_option(&text, option, value);
        }
    }
    text_add_format(&text, " --each %s", escape_shell(arena, outcome->unfinished_path));
    return text_string(&text);
}

bool each_run(const struct invocation *invocation, struct context *context,
              const struct run_options *run, struct run_outcome *result, struct error *error)
{
    struct arena *arena = invocation->arena;
    struct sweep_outcome outcome;
    if (!sweep_run(context, run, terminal_open(stderr), &outcome, error)) {
        arena_free(&outcome.arena);
        return false;
    }
    struct sweep_summary *summary = &outcome.summary;
    summary->program = escape_shell(arena, program_invocation_name);
    const char *db = typed_value(invocation, "db");
    summary->store_option = db ? text_format(arena, " --db %s", escape_shell(arena, db)) : "";
    summary->command_again =
        outcome.unfinished_path ? command_again(invocation, run, &outcome) : NULL;
    struct terminal errors = terminal_open(stderr);
    if (summary->lines)
        report_sweep_summary(&errors, summary);
    arena_free(&outcome.arena);
    *result = (struct run_outcome){outcome.status, .interrupted = outcome.interrupted};
    return true;
}

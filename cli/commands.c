#include "cli/commands.h"

#include <string.h>
#include <strings.h>

extern const struct command plan_command, run_command, grade_command, check_command, export_command,
    status_command, history_command, show_command, diff_command, release_command, drain_command,
    resume_command, import_command, simulate_command, name_command, worker_command, agent_command,
    generate_command, init_command, proxy_command, gpus_command, logs_command, wait_command,
    cancel_command, local_logs_command, local_wait_command, local_stop_command;

static const struct command *const table[] = {
    &init_command,       &plan_command,       &run_command,        &logs_command,
    &wait_command,       &cancel_command,     &grade_command,      &check_command,
    &export_command,     &status_command,     &gpus_command,       &history_command,
    &show_command,       &diff_command,       &release_command,    &drain_command,
    &resume_command,     &import_command,     &simulate_command,   &name_command,
    &worker_command,     &agent_command,      &generate_command,   &proxy_command,
    &local_logs_command, &local_wait_command, &local_stop_command,
};

// What people who come from other schedulers type.
static const struct {
    const char *typed, *meant;
} other_names[] = {
    {"submit", "run"},   {"top", "gpus"},       {"smi", "gpus"},        {"launch", "run"},
    {"exec", "run"},     {"list", "status"},    {"ls", "status"},       {"ps", "status"},
    {"queue", "status"}, {"log", "logs"},       {"tail", "logs"},       {"rm", "release"},
    {"kill", "cancel"},  {"stop", "cancel"},    {"delete", "release"},  {"free", "release"},
    {"cordon", "drain"}, {"undrain", "resume"}, {"uncordon", "resume"}, {"describe", "show"},
};

struct commands commands_for_users(struct arena *arena)
{
    struct commands commands = {0};
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (!table[i]->hidden)
            LIST_ADD(arena, &commands, table[i]);
    return commands;
}

static const char *likely_meant(struct arena *arena, const char *typed)
{
    for (size_t i = 0; i < COUNT_OF(other_names); i++)
        if (strcasecmp(typed, other_names[i].typed) == 0)
            return other_names[i].meant;

    struct commands commands = commands_for_users(arena);
    struct strings names = {0};
    LIST_EACH (command, &commands)
        LIST_ADD(arena, &names, (*command)->name);
    return text_closest(typed, names.items, names.count);
}

const struct command *commands_find(const char *name, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (text_equal(table[i]->name, name))
            return table[i];

    const char *meant = likely_meant(error->arena, name);
    error_fail(error, STATUS_INPUT, "unknown command \"%s\"", name);
    if (meant)
        error_help(error, "did you mean `dpengine %s`?", meant);
    else if (*name == '-')
        error_help(error, "options go after the command; `dpengine --help` lists the commands");
    else if (strcasestr(name, ".yaml") || strcasestr(name, ".yml"))
        error_help(error, "to plan this file, type `dpengine plan %s`", name);
    else
        error_help(error, "`dpengine --help` lists the commands");
    return NULL;
}

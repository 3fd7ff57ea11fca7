#include "workflow/run/command_text.h"

#include <unistd.h>

#include "engine/known_secrets.h"
#include "report/escape.h"
#include "report/tasks.h"

// The user's shell has put the value of any `$TOKEN` into the command that it gave us.
static struct known_secrets secrets_of_variables(struct arena *arena, const struct request *request,
                                                 const struct strings *given_env)
{
    struct known_secrets known = {0};
    known_secrets_add_env(arena, &known, request);
    LIST_EACH (entry, given_env)
        known_secrets_add_variable(arena, &known, *entry);
    for (char **entry = environ; *entry; entry++)
        known_secrets_add_variable(arena, &known, *entry);
    return known;
}

static void add_command(struct text *text, const struct strings *command, const struct map *secrets,
                        const struct known_secrets *known)
{
    struct strings kept = known_secrets_withhold(text->arena, known, command);
    for (size_t i = 0; i < kept.count; i++) {
        bool is_of_env = request_is_secret(secrets, command->items[i]);
        text_add_string(text, i ? " " : "");
        text_add_string(text, escape_shell(text->arena, is_of_env ? WITHHELD : kept.items[i]));
    }
}

const char *command_text(struct arena *arena, const struct request *request,
                         const struct strings *given, const struct strings *given_env,
                         struct error *error)
{
    const struct strings **commands = commands_choose(arena, request, given);
    struct text text = {.arena = arena};
    bool all_alike = true;
    for (size_t i = 0; i < request->jobs.count; i++) {
        const struct job *job = &request->jobs.items[i];
        if (!commands[i]->count) {
            error_at(error, job->place, "job %s has no command to run", job->name);
            error_help(error, "add `command: [python, train.py]`, or give one after --");
            return NULL;
        }
        all_alike &= commands[i] == commands[0];
    }
    struct map secrets = request_secrets(arena, request);
    struct known_secrets known = secrets_of_variables(arena, request, given_env);
    for (size_t i = 0; i < (all_alike ? 1 : request->jobs.count); i++) {
        if (!all_alike)
            text_add_format(&text, "%s%s: ", i ? "; " : "", request->jobs.items[i].name);
        add_command(&text, commands[i], &secrets, &known);
    }
    return text_string(&text);
}

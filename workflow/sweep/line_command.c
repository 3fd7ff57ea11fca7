#include "workflow/sweep/line_command.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/child.h"
#include "workflow/agents/programs.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

// Under sshd, bash would read ~/.bashrc, which may set CUDA_VISIBLE_DEVICES.
struct strings line_command(struct arena *arena, const char *line)
{
    struct child child = {0};
    if (access("/bin/bash", X_OK) == 0)
        CHILD_ADD_WORDS(arena, &child, "/bin/bash", "--norc", "-c", line);
    else
        CHILD_ADD_WORDS(arena, &child, "/bin/sh", "-c", line);
    return child.command;
}

static bool steers_bash(const char *variable)
{
    return strncmp(variable, "PATH", strlen("PATH")) == 0 ||
           strncmp(variable, "BASH_", strlen("BASH_")) == 0;
}

// Whether a name means to the tasks what it means to this process.
static bool tasks_find_the_same(const struct plan *plan, const struct strings *env)
{
    bool is_same = plan->cluster->hosts.count == 1 && plan->cluster->local_host == 0;
    LIST_EACH (variable, env)
        is_same &= !steers_bash(*variable);
    LIST_EACH (job, &plan->request->jobs)
        LIST_EACH (variable, &job->env)
            is_same &= !steers_bash(variable->key);
    return is_same;
}

// NULL unless the line is plain words, of which the first names a program in PATH.
static const char *program_of(struct arena *arena, const char *line)
{
    size_t length = strspn(line, NAME_CHARACTERS);
    if (line[strspn(line, NAME_CHARACTERS " /=:,+@")] || (line[length] && line[length] != ' '))
        return NULL;
    const char *name = text_copy(arena, line, length);
    // Some systems have programs of these names, which differ from what bash has built in.
    static const char *const of_shell[] = {".",    "cd",     "command", "echo",   "eval", "exec",
                                           "kill", "printf", "pwd",     "source", "test", "time"};
    for (size_t i = 0; i < COUNT_OF(of_shell); i++)
        if (text_equal(name, of_shell[i]))
            return NULL;
    bool may_be_function =
        getenv("BASH_ENV") || getenv(text_format(arena, "BASH_FUNC_%s%%%%", name));
    return may_be_function ? NULL : program_find(arena, name);
}

void line_command_skip_shell(struct arena *arena, const char *line, const struct plan *plan,
                             const struct strings *env, struct strings *command)
{
    const char *program = tasks_find_the_same(plan, env) ? program_of(arena, line) : NULL;
    if (!program || !child_is_system_program(program))
        return;
    *command = (struct strings){0};
    char *rest = text_format(arena, "%s%s", program, strchrnul(line, ' '));
    for (const char *word; (word = strsep(&rest, " "));)
        if (*word)
            LIST_ADD(arena, command, word);
}

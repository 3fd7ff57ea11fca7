#include "workflow/sweep/line_command.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/child.h"
#include "workflow/agents/programs.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

// Whether bash would only split the line at its spaces, and start a program from PATH.
static bool needs_no_shell(struct arena *arena, const char *line)
{
    size_t length = strspn(line, NAME_CHARACTERS);
    if (line[strspn(line, NAME_CHARACTERS " /=:,+@")] || (line[length] && line[length] != ' '))
        return false;
    const char *name = text_copy(arena, line, length);
    // Some systems have programs of these names, which differ from what bash has built in.
    static const char *const of_shell[] = {".",    "cd",     "command", "echo",   "eval", "exec",
                                           "kill", "printf", "pwd",     "source", "test", "time"};
    for (size_t i = 0; i < COUNT_OF(of_shell); i++)
        if (text_equal(name, of_shell[i]))
            return false;
    return !getenv("BASH_ENV") && !getenv(text_format(arena, "BASH_FUNC_%s%%%%", name)) &&
           program_is_in_path(arena, name);
}

// As in make, a plain line saves the shell's start. Under sshd, bash would read ~/.bashrc, which
// may set CUDA_VISIBLE_DEVICES.
struct strings line_command(struct arena *arena, const char *line)
{
    struct child child = {0};
    if (needs_no_shell(arena, line)) {
        char *rest = text_format(arena, "%s", line);
        for (const char *word; (word = strsep(&rest, " "));)
            if (*word)
                CHILD_ADD_WORDS(arena, &child, word);
    } else if (access("/bin/bash", X_OK) == 0) {
        CHILD_ADD_WORDS(arena, &child, "/bin/bash", "--norc", "-c", line);
    } else {
        CHILD_ADD_WORDS(arena, &child, "/bin/sh", "-c", line);
    }
    return child.command;
}

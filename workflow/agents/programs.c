#include "workflow/agents/programs.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/child.h"

bool program_is_in_path(struct arena *arena, const char *name)
{
    const char *path = getenv("PATH");
    char *rest = text_format(arena, "%s", path ? path : "/bin:/usr/bin");
    for (const char *folder; (folder = strsep(&rest, ":"));)
        if (access(text_format(arena, "%s/%s", *folder ? folder : ".", name), X_OK) == 0)
            return true;
    return false;
}

const char *program_own_path(struct arena *arena, struct error *error)
{
    char program[PATH_MAX];
    if (realpath(THIS_PROGRAM, program))
        return text_copy(arena, program, strlen(program));
    error_fail(error, STATUS_SYSTEM, "cannot find this program's own file: %s", strerror(errno));
    return NULL;
}

#include "workflow/agents/programs.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/child.h"

const char *program_find(struct arena *arena, const char *name)
{
    const char *path = getenv("PATH");
    char *rest = text_format(arena, "%s", path ? path : "/bin:/usr/bin");
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        const char *file = text_format(arena, "%s/%s", *folder ? folder : ".", name);
        if (access(file, X_OK) == 0)
            return file;
    }
    return NULL;
}

bool program_is_in_path(struct arena *arena, const char *name)
{
    return program_find(arena, name);
}

static char own_path[PATH_MAX];

bool program_remember_own_path(void)
{
    return *own_path || readlink(THIS_PROGRAM, own_path, sizeof own_path - 1) > 0;
}

const char *program_own_path(struct error *error)
{
    if (program_remember_own_path())
        return own_path;
    error_fail(error, STATUS_SYSTEM, "cannot find this program's own file: %s", strerror(errno));
    return NULL;
}

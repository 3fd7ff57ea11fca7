#include "workflow/run/carried.h"

#include <errno.h>
#include <fnmatch.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/limits.h"
#include "workflow/run/task_setup.h"

// They name this machine, or a socket, file or process that only this login has.
static const char *const LEFT_BEHIND[] = {
    // The machine and the account.
    "HOSTNAME", "HOST", "HOSTTYPE", "MACHTYPE", "OSTYPE", "NVIDIA_VISIBLE_DEVICES",
    "DPENGINE_CLAIMS_DIR", "DPENGINE_FSROOT", "USER", "LOGNAME", "SHELL", "MAIL",
    // The login.
    "SSH_*", "KRB5CCNAME", "GPG_TTY", "GPG_AGENT_INFO", "XDG_RUNTIME_DIR", "XDG_SESSION_*",
    "XDG_SEAT*", "XDG_VTNR", "DBUS_SESSION_BUS_ADDRESS", "INVOCATION_ID", "JOURNAL_STREAM",
    "NOTIFY_SOCKET", "SYSTEMD_EXEC_PID",
    // The desktop and the terminal's own programs.
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "WINDOWID", "TMUX", "TMUX_PANE", "STY", "WINDOW",
    "VSCODE_*",
    // The agent sets the first, and a shell the second.
    "PWD", "_"};

// Homes may be in different places on two hosts. But one that the user has chosen is a setting.
static bool is_usual_home(const char *folder)
{
    const struct passwd *account = getpwuid(getuid());
    return !account || text_equal(account->pw_dir, folder);
}

// orders.c decides about MPI's.
static bool is_carried(const char *name, const char *value)
{
    for (size_t i = 0; i < COUNT_OF(LEFT_BEHIND); i++)
        if (fnmatch(LEFT_BEHIND[i], name, 0) == 0)
            return false;
    return *name && !variable_is_of_mpi(name) &&
           !(text_equal(name, "HOME") && is_usual_home(value));
}

// srun passes on the environment by itself. Slurm passes on limits as its site has chosen, and
// those of a login node may be no use for a job, so there they are only raised.
struct pairs carried_variables(struct arena *arena, enum launcher_kind launcher_kind)
{
    struct pairs carried = {0};
    for (char **entry = environ; *entry && launcher_kind != LAUNCHER_SRUN; entry++) {
        const char *sign = strchr(*entry, '=');
        const char *name = sign ? text_copy(arena, *entry, sign - *entry) : NULL;
        if (name && is_carried(name, sign + 1))
            LIST_ADD(arena, &carried, (struct pair){name, sign + 1});
    }
    LIST_ADD(arena, &carried,
             (struct pair){ORDER_LIMITS, limits_text(arena, launcher_kind == LAUNCHER_SRUN)});
    return carried;
}

static uint32_t own_umask(void)
{
    mode_t mask = umask(077);
    umask(mask);
    return mask;
}

static void add_name(struct text *names, const char *name)
{
    text_add(names, name, strlen(name) + 1);
}

// The folder of the virtual or conda environment that the user has activated, or "".
static const char *active_environment(void)
{
    const char *folder = getenv("VIRTUAL_ENV");
    folder = folder && *folder ? folder : getenv("CONDA_PREFIX");
    return folder && *folder == '/' && access(folder, X_OK) == 0 ? folder : "";
}

// A link on the way to the folder may be missing there, or lead elsewhere. So it goes first by the
// name that the user knows, and then by its real one. One that has been removed has neither.
static void add_working_folder(struct text *names)
{
    char *known = get_current_dir_name(), *real = getcwd(NULL, 0);
    const char *last_name = getenv("PWD");
    add_name(names, known ? known : last_name ? last_name : "");
    if (real)
        add_name(names, real);
    free(known);
    free(real);
}

struct message carried_folder(struct arena *arena, bool with_folder)
{
    struct text names = {.arena = arena};
    add_name(&names, active_environment());
    if (with_folder)
        add_working_folder(&names);
    return (struct message){WIRE_ALL_HOSTS, VERB_FOLDER, own_umask(), names.bytes, names.length};
}

bool carried_folder_enter(const struct message *message, bool needs_environment,
                          struct error *error)
{
    umask(message->number);
    const char *environment = message->bytes, *end = message->bytes + message->length;
    // PATH would lead on to another Python, with other packages.
    if (needs_environment && *environment && access(environment, X_OK) != 0)
        return error_fail(
            error, STATUS_SYSTEM,
            "your active environment %s is missing there; make it at that path, or deactivate it",
            environment);
    const char *first = environment + strlen(environment) + 1;
    for (const char *folder = first; folder < end; folder += strlen(folder) + 1)
        if (chdir(folder) == 0) {
            setenv("PWD", folder, 1);
            return true;
        }
    return first >= end ||
           error_fail(error, STATUS_SYSTEM,
                      "the working folder %s %s there; run from a folder that it has too", first,
                      errno == ENOENT ? "is missing" : "cannot be entered");
}

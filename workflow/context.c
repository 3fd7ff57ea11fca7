#include "workflow/context.h"

#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/source.h"
#include "os/clock.h"

#define SITE_FOLDER "/var/lib/dpengine"

// An empty variable counts as unset.
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// A path that is not the one meant would be a second store, which gives the same GPUs out again.
static bool name_store(struct context *context, const char *setting, const char *typed,
                       struct error *error)
{
    const char *path = context->store_path = path_expand_home(context->arena, typed);
    if (text_equal(path, "-") || text_equal(path, ":memory:")) {
        error_fail(error, STATUS_INPUT, "%s is \"%s\", but the store has to be a file", setting,
                   path);
        return error_help(error, "name a file; --dry-run plans without recording");
    }
    if (*path == '~') {
        error_fail(error, STATUS_INPUT, "%s is \"%s\", which no shell has expanded", setting, path);
        return error_help(error, "write the whole path");
    }
    if (isspace((unsigned char)path[0]) || isspace((unsigned char)path[strlen(path) - 1])) {
        error_fail(error, STATUS_INPUT, "%s has a space or a line end around it: \"%s\"", setting,
                   path);
        return error_help(error, "remove it; a script that was saved with CRLF line ends adds one");
    }
    return true;
}

// A mistyped folder must not mean a second store, and no limits.
static bool find_site(struct context *context, struct error *error)
{
    const char *named = variable("DPENGINE_SITE");
    const char *path = named ? path_expand_home(context->arena, named) : SITE_FOLDER;
    struct stat status;
    int cause = stat(path, &status) ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
    context->site_folder = cause ? NULL : path;
    if (!cause || !named)
        return true;
    error_fail(error, STATUS_INPUT, "DPENGINE_SITE is \"%s\", which cannot be used: %s", path,
               strerror(cause));
    return error_help(error, "name the folder that has your site's files, or unset the variable");
}

static const char *find_state_folder(struct arena *arena, const struct passwd *account)
{
    const char *state = variable("XDG_STATE_HOME"), *home = variable("HOME");
    // The XDG specification has relative paths ignored.
    if (state && *state == '/')
        return text_format(arena, "%s/dpengine", state);
    if (!home && account)
        home = account->pw_dir;
    return home ? text_format(arena, "%s/.local/state/dpengine", home) : NULL;
}

static bool find_store(struct context *context, const char *option, struct error *error)
{
    const char *typed = option ? option : variable("DPENGINE_DB");
    if (typed)
        return name_store(context, option ? "--db" : "DPENGINE_DB", typed, error);

    if (context->site_folder) {
        context->store_path = text_format(context->arena, "%s/placements.db", context->site_folder);
        context->store_is_for_everyone = true;
        return true;
    }

    if (!context->state_folder) {
        error_fail(error, STATUS_SYSTEM, "there is no home folder to keep the store in");
        return error_help(error, "set DPENGINE_DB, or pass --db FILE");
    }
    context->store_path = text_format(context->arena, "%s/placements.db", context->state_folder);
    context->store_is_personal = true;
    return true;
}

// A file that is there but cannot be read is an error later, and no reason to use one box only.
static void find_default_cluster(struct context *context)
{
    const char *typed = variable(CLUSTER_VARIABLE);
    if (context->allocation || !(typed || context->site_folder))
        return;
    const char *path = typed ? path_expand_home(context->arena, typed)
                             : text_format(context->arena, "%s/cluster.yaml", context->site_folder);
    if (typed || lstat(path, &(struct stat){0}) == 0 || (errno != ENOENT && errno != EACCES))
        context->cluster_path = path;
    context->cluster_is_the_sites = !typed;
}

struct context *context_new(struct arena *arena, const char *store_option, struct error *error)
{
    // Holds belong to a name, so a directory service that is down must not turn it into a number.
    errno = 0;
    const struct passwd *account = getpwuid(getuid());
    if (!account && errno && errno != ENOENT && errno != ESRCH) {
        error_fail(error, STATUS_SYSTEM, "cannot look up your user name: %s", strerror(errno));
        return NULL;
    }
    struct context *context = NEW(arena, struct context);
    context->arena = arena;
    context->user = account ? text_format(arena, "%s", account->pw_name)
                            : text_format(arena, "%u", (unsigned)getuid());
    context->state_folder = find_state_folder(arena, account);
    context->host = this_host_name(arena);
    context->machine_id = this_machine_id(arena);
    context->allocation = variable("SLURM_JOB_ID");
    const char *ends_at = variable("SLURM_JOB_END_TIME");
    context->allocation_ends_at = context->allocation && ends_at ? strtoll(ends_at, NULL, 10) : 0;
    context_update_time(context);
    if (!find_site(context, error) || !find_store(context, store_option, error))
        return NULL;
    find_default_cluster(context);
    return context;
}

void context_update_time(struct context *context)
{
    context->now = clock_now_ms() / 1000;
}

void context_notice(const struct context *context, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    context->on_notice(text_vformat(context->arena, format, arguments));
    va_end(arguments);
}

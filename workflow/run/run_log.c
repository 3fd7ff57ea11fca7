#include "workflow/run/run_log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "os/folders.h"
#include "report/escape.h"
#include "workflow/holds/run_identity.h"

#define EXTENSION ".log"

enum { LARGE_BYTES = 1 << 30, MEASURE_SECONDS = 24 * 60 * 60 };

static bool fail_to_keep(struct error *error, const char *place, const char *cause)
{
    error_fail(error, STATUS_SYSTEM, "cannot keep a log in \"%s\": %s", place, cause);
    return error_help(error, "set XDG_STATE_HOME to a folder of your own that has room");
}

// The user's own link will do, as to a disk with more room.
static bool make_private(const char *folder, struct error *error)
{
    struct stat name, status;
    if (!folders_make(folder) || lstat(folder, &name) != 0 || stat(folder, &status) != 0)
        return fail_to_keep(error, folder, strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return fail_to_keep(error, folder, strerror(ENOTDIR));
    if (name.st_uid != geteuid() || status.st_uid != geteuid())
        return fail_to_keep(error, folder, "it belongs to another user");
    return (status.st_mode & ACCESSPERMS) == S_IRWXU || chmod(folder, S_IRWXU) == 0 ||
           fail_to_keep(error, folder, strerror(errno));
}

static uint64_t bytes_in(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return 0;
    uint64_t bytes = 0;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += status.st_size;
    closedir(listing);
    return bytes;
}

// A log may be a result's only record, so only its user removes it. Sweeps leave thousands of
// files, so they are measured once a day.
static void tell_if_large(const struct context *context, const char *folder)
{
    struct arena *arena = context->arena;
    const char *stamp = text_format(arena, "%s-measured", folder);
    struct stat status;
    if (stat(stamp, &status) == 0 && context->now < status.st_mtime + MEASURE_SECONDS)
        return;
    if (utimensat(AT_FDCWD, stamp, NULL, AT_SYMLINK_NOFOLLOW) != 0)
        mknod(stamp, S_IFREG | S_IRUSR | S_IWUSR, 0);
    uint64_t bytes = bytes_in(folder);
    if (bytes >= LARGE_BYTES)
        context_notice(
            context,
            "your logs take %s; to remove those older than 30 days, type `find %s/ -type "
            "f -mtime +30 -delete`",
            units_size(arena, bytes), escape_shell(arena, folder));
}

// Ids will not do for names, since each store has its own.
const char *run_log_path(const struct context *context, const char *run_identity,
                         struct error *error)
{
    if (!context->state_folder) {
        fail_to_keep(error, "~/.local/state", "there is no home folder");
        return NULL;
    }
    const char *folder = text_format(context->arena, "%s/logs", context->state_folder);
    if (!make_private(folder, error))
        return NULL;
    tell_if_large(context, folder);
    return text_format(context->arena, "%s/%" PRIx64 EXTENSION, folder,
                       run_identity_number(run_identity));
}

const char *run_log_line_path(struct arena *arena, const char *path, uint32_t line)
{
    return text_format(arena, "%.*s.%u" EXTENSION, (int)(strlen(path) - strlen(EXTENSION)), path,
                       line);
}

const char *run_log_sweep_path(struct arena *arena, const char *line_path)
{
    const char *name = basename(line_path);
    return text_format(arena, "%.*s" EXTENSION, (int)(name - line_path + strcspn(name, ".")),
                       line_path);
}

int run_log_create(const char *path, struct error *error)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        fail_to_keep(error, path, strerror(errno));
    else
        fchmod(file, S_IRUSR | S_IWUSR); // whatever the umask
    return file;
}

int run_log_open(const char *path)
{
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (file < 0 || (fstat(file, &status) == 0 && status.st_uid == geteuid() &&
                     (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))))
        return file;
    close(file);
    errno = EPERM;
    return -1;
}

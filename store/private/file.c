#include "store/private/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/folders.h"
#include "store/private/schema.h"

enum { HEADER_SIZE = 100, CHANGES_AT = 24, VERSION_AT = 60, APPLICATION_ID_AT = 68 };

static bool fail_with_errno(const struct store *store, const char *action, struct error *error)
{
    const char *cause = strerror(errno);
    error_fail(error, STATUS_SYSTEM, "cannot %s the store \"%s\": %s", action, store->setup.path,
               cause);
    return error_help(error, "name another with --db FILE or DPENGINE_DB");
}

static char *folder_of(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return text_copy(arena, ".", 1);
    return text_copy(arena, path, MAX((size_t)(slash - path), 1));
}

// Whoever may write the folder shares the store, unless it is a place like /tmp that merely keeps
// everyone's own files.
static mode_t mode_in(const struct stat *folder, bool for_everyone)
{
    bool scratch = folder->st_mode & S_ISVTX && !(folder->st_mode & S_ISGID) && !for_everyone;
    if (scratch || !(folder->st_mode & (S_IWGRP | S_IWOTH)))
        return 0600;
    return folder->st_mode & S_IWOTH ? 0666 : 0660;
}

// The file gets its name last, so that nobody finds it before it is theirs to open.
static bool create_shared(const struct store *store, const char *path, mode_t mode, gid_t group)
{
    char *draft = text_format(store->arena, "%s-XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return false;
    if (fchown(file, (uid_t)-1, group) && mode == 0660)
        mode = 0600; // its maker is not in the group, and their own group has no claim
    bool made = !fchmod(file, mode) && (!link(draft, path) || errno == EEXIST);
    close(file);
    unlink(draft);
    return made;
}

// A site's folder may be closed to writing, and have a link into one that is not.
static const char *follow_link(struct arena *arena, const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    if (length <= 0)
        return path;
    return *target == '/'
               ? text_copy(arena, target, (size_t)length)
               : text_format(arena, "%s/%.*s", folder_of(arena, path), (int)length, target);
}

static bool create(const struct store *store)
{
    const char *path = follow_link(store->arena, store->setup.path);
    const char *folder_path = folder_of(store->arena, path);
    struct stat folder;
    // A link may lead to a file system that is not mounted, so its folder is never made.
    if ((path == store->setup.path && !folders_make(folder_path)) || stat(folder_path, &folder))
        return false;
    mode_t mode = store->setup.personal ? 0600 : mode_in(&folder, store->setup.for_everyone);
    if (mode != 0600 && create_shared(store, path, mode, folder.st_gid))
        return true;
    // Where there are no hard links, there are seldom permissions either.
    int file = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    return file >= 0 && !close(file);
}

static int64_t big_endian(const unsigned char *bytes)
{
    return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

int64_t file_count_changes(const struct store *store)
{
    unsigned char bytes[4];
    bool has_header =
        store->file >= 0 && pread(store->file, bytes, sizeof bytes, CHANGES_AT) == sizeof bytes;
    return has_header ? big_endian(bytes) : 0;
}

// SQLite itself may change a file in opening it, so what is not ours is turned away before that.
static bool check_header(const struct store *store, struct error *error)
{
    static const unsigned char zeros[HEADER_SIZE];
    unsigned char header[HEADER_SIZE];
    struct stat status;
    if (fstat(store->file, &status))
        return fail_with_errno(store, "read", error);
    ssize_t size = S_ISREG(status.st_mode) ? pread(store->file, header, sizeof header, 0) : 1;
    if (size < 0)
        return fail_with_errno(store, "read", error);
    // After a power cut in the first write there may be zeros, and a journal to undo them.
    if (size == 0 || (size == HEADER_SIZE && !memcmp(header, zeros, sizeof header)))
        return true;

    bool is_sqlite = size == HEADER_SIZE && !memcmp(header, "SQLite format 3", 16);
    if (is_sqlite && big_endian(header + APPLICATION_ID_AT) == SCHEMA_APPLICATION_ID)
        return schema_is_known(store, big_endian(header + VERSION_AT), error);
    error_fail(error, STATUS_SYSTEM, "\"%s\" is not a dpengine store: it is %s", store->setup.path,
               S_ISDIR(status.st_mode) ? "a folder"
               : is_sqlite             ? "another program's database"
                                       : "some other kind of file");
    return error_help(error, "name a store, or a file that does not exist yet, with --db FILE");
}

bool file_open(struct store *store, bool may_create, struct error *error)
{
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK; // a pipe must not make us wait
    store->file = open(store->setup.path, flags);
    if (store->file < 0 && errno == ENOENT) {
        if (!may_create)
            return true;
        if (!create(store))
            return fail_with_errno(store, "create", error);
        store->file = open(store->setup.path, flags);
    }
    if (store->file < 0)
        return fail_with_errno(store, "open", error);
    if (check_header(store, error))
        return true;
    file_close(store);
    return false;
}

void file_close(struct store *store)
{
    if (store->file >= 0)
        close(store->file);
    store->file = -1;
}

bool file_can_keep_journal(const struct store *store)
{
    struct stat file, folder;
    return !fstat(store->file, &file) &&
           !stat(folder_of(store->arena, store->journal_path), &folder) &&
           !(folder.st_mode & S_ISVTX && file.st_mode & (S_IWGRP | S_IWOTH));
}

// SQLite gives a new journal the store's mode but its maker's group, and leaves an old one alone.
void file_prepare_journal(const struct store *store)
{
    struct stat file, status;
    if (sqlite3_db_readonly(store->db, "main") || fstat(store->file, &file))
        return;
    bool keeps = file_can_keep_journal(store);
    if (!keeps && file.st_gid == getegid())
        return;
    int journal = open(store->journal_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (journal < 0)
        return; // SQLite will meet the same failure, and report it
    if (!fstat(journal, &status) && status.st_nlink == 1) {
        mode_t mode = file.st_mode & 0666;
        if (status.st_gid != file.st_gid && fchown(journal, (uid_t)-1, file.st_gid))
            mode = (mode & 0606) | (mode & 06) << 3; // its own group has no more claim than others
        if ((status.st_mode & 0777) != mode)
            fchmod(journal, mode);
        // To SQLite an empty file is no journal, and NFS caches a size as it does an absence.
        if (keeps && !status.st_size)
            (void)!ftruncate(journal, 1);
    }
    close(journal);
}

int64_t file_clock(struct store *store)
{
    enum { AGREEMENT = 2 * SECOND }; // some file systems count whole seconds
    if (store->file_now)
        return store->file_now;
    store->file_now = store->now;
    struct stat status;
    if (store->setup.clock_is_trusted || store->is_copy ||
        utimensat(AT_FDCWD, store->journal_path, NULL, AT_SYMLINK_NOFOLLOW) ||
        lstat(store->journal_path, &status))
        return store->file_now;
    int64_t now = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000000;
    if (llabs(now - store->setup.clock()) > AGREEMENT)
        store->file_now = now;
    return store->file_now;
}

// A byte far past those that SQLite locks. The lock belongs to the descriptor and not the process,
// so SQLite's unlocking leaves it alone; NFS and Lustre show it to other hosts.
static struct flock lock_of(int64_t id, short type)
{
    return (struct flock){.l_type = type, .l_start = ((off_t)1 << 32) - id, .l_len = 1};
}

bool file_lock_reservation(struct store *store, int64_t id, struct error *error)
{
    struct flock lock = lock_of(id, F_RDLCK);
    return !fcntl(store->file, F_OFD_SETLK, &lock) || fail_with_errno(store, "lock", error);
}

bool file_reservation_is_locked(const struct store *store, int64_t id)
{
    struct flock lock = lock_of(id, F_WRLCK);
    return fcntl(store->file, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

#include "workflow/holds/lease_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "workflow/holds/run_identity.h"

#define NAME_PREFIX "dpengine-"

// Out of the way of the descriptors that shell scripts use by number.
enum { LEAST_DESCRIPTOR = 64 };

const char *lease_folder_or(const char *usual)
{
    const char *folder = getenv("DPENGINE_CLAIMS_DIR");
    return folder && *folder ? folder : usual;
}

const char *lease_folder_path(void)
{
    return lease_folder_or("/dev/shm");
}

bool lease_folder_fail(struct error *error, const char *action)
{
    error_fail(error, STATUS_SYSTEM, "cannot %s \"%s\", where runs lease this machine's GPUs: %s",
               action, lease_folder_path(), strerror(errno));
    return error_help(error, LEASE_FOLDER_HELP);
}

const char *lease_file_name(struct arena *arena, const char *run_identity)
{
    return text_format(arena, NAME_PREFIX "%" PRIx64, run_identity_number(run_identity));
}

uint64_t lease_file_run_number(const char *name)
{
    size_t length = strlen(NAME_PREFIX);
    return strncmp(name, NAME_PREFIX, length) == 0 ? run_identity_number(name + length) : 0;
}

const char *lease_file_path(struct arena *arena, const char *name)
{
    return text_format(arena, "%s/%s", lease_folder_path(), name);
}

// A lock of the open file, unlike one of the process, passes to children. Only someone who may
// write the file can take this one, and anyone can test it without taking it.
static bool lock(int file)
{
    return fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
}

bool lease_file_is_locked(int file)
{
    struct flock test = {.l_type = F_RDLCK};
    return fcntl(file, F_OFD_GETLK, &test) == 0 && test.l_type != F_UNLCK;
}

int lease_file_create(struct arena *arena, const char *name, struct error *error)
{
    int file = open(lease_file_path(arena, name), O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file < 0) {
        lease_folder_fail(error, "write in");
        return -1;
    }
    // Whatever the umask, other users must be able to read it, once it is locked.
    if (!lock(file) || fchmod(file, 0644) != 0) {
        lease_folder_fail(error, "lock a file in");
        lease_file_remove(arena, name);
        close(file);
        return -1;
    }
    int moved = fcntl(file, F_DUPFD, LEAST_DESCRIPTOR);
    if (moved < 0)
        return file;
    close(file);
    return moved;
}

// Anyone may have put a link or a pipe under the name.
int lease_file_open(struct arena *arena, const char *name)
{
    return open(lease_file_path(arena, name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

// Readers take no lock, so the text counts only once two reads agree.
const char *lease_file_read(struct arena *arena, int file, struct stat *status)
{
    enum { LARGEST_FILE = 1 << 18, MOST_READS = 8 };
    const char *last = NULL;
    for (int reads = 0; reads < MOST_READS; reads++) {
        if (fstat(file, status) != 0 || !S_ISREG(status->st_mode) || status->st_size > LARGEST_FILE)
            return NULL;
        char *text = arena_alloc(arena, status->st_size + 2, 1);
        bool is_whole = pread(file, text, status->st_size + 1, 0) == status->st_size;
        if (is_whole && text_equal(text, last))
            break;
        last = text;
    }
    return last;
}

// A name may come from a directory server, and the same few are asked for at every reading.
const char *lease_file_owner(struct arena *arena, uid_t owner)
{
    static struct known_owner {
        uid_t id;
        char name[LOGIN_NAME_MAX];
    } known[32];
    struct known_owner *slot = &known[owner % COUNT_OF(known)];
    if (slot->id != owner || !*slot->name) {
        const struct passwd *account = getpwuid(owner);
        const char *name = account ? account->pw_name : text_format(arena, "%u", (unsigned)owner);
        slot->id = owner;
        *(char *)mempcpy(slot->name, name, strnlen(name, sizeof slot->name - 1)) = '\0';
    }
    return text_format(arena, "%s", slot->name);
}

bool lease_file_load(struct arena *arena, int file, struct lease *lease, struct stat *status)
{
    const char *text = lease_file_read(arena, file, status);
    if (!text || !lease_parse(arena, text, lease))
        return false;
    lease->user = lease_file_owner(arena, status->st_uid);
    return true;
}

void lease_file_remove(struct arena *arena, const char *name)
{
    unlink(lease_file_path(arena, name));
}

bool lease_file_write(struct arena *arena, int file, const struct lease *lease, struct error *error)
{
    const char *text = lease_text(arena, lease);
    ssize_t length = (ssize_t)strlen(text);
    errno = ENOSPC;
    return (pwrite(file, text, length, 0) == length && ftruncate(file, length) == 0) ||
           lease_folder_fail(error, "write in");
}

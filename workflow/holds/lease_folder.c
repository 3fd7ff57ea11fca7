#include "workflow/holds/lease_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/holds/lease_file.h"
#include "workflow/holds/liveness.h"

enum {
    LARGEST_FILE = 1 << 18,
    LOCK_SECONDS = 120,
    LONGEST_PAUSE_MS = 32,
    // A waiter renews its file whenever it looks for room. One that is stopped, as by Ctrl-Z, must
    // not keep idle GPUs from everyone.
    SUSPENDED_SECONDS = 60,
};

// Anyone can lock the folder, so the wait has an end.
static bool lock_folder(int folder, int kind, struct error *error)
{
    double deadline = clock_seconds() + LOCK_SECONDS;
    for (int pause = 1; flock(folder, kind | LOCK_NB) != 0;
         pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
        if (errno != EWOULDBLOCK)
            return lease_folder_fail(error, "lock");
        if (clock_seconds() > deadline) {
            error_fail(error, STATUS_SYSTEM, "another process has kept \"%s\" locked for %d s",
                       lease_folder_path(), LOCK_SECONDS);
            return error_help(error, "`lslocks` shows which");
        }
        poll(NULL, 0, pause);
    }
    return true;
}

// The name may be anyone's link, pipe or huge file.
static bool parse_file(struct arena *arena, int file, struct stat *status, struct lease *lease)
{
    if (fstat(file, status) != 0 || !S_ISREG(status->st_mode) || status->st_size > LARGEST_FILE)
        return false;
    char *text = arena_alloc(arena, status->st_size + 1, 1);
    return read(file, text, status->st_size) > 0 && lease_parse(arena, text, lease);
}

static bool read_live_lease(struct liveness_probe *probe, const char *name, struct lease *lease)
{
    struct arena *arena = probe->arena;
    int file = lease_file_open(arena, name);
    if (file < 0)
        return false;
    struct stat status;
    bool parsed = parse_file(arena, file, &status, lease);
    bool live = parsed && run_liveness(probe, lease->run_identity, file) != LIVENESS_OVER;
    close(file);
    if (parsed && !live && status.st_uid == geteuid())
        lease_file_remove(arena, name);
    if (!live)
        return false;
    if (clock_now_ms() / 1000 - status.st_mtime > SUSPENDED_SECONDS) {
        if (lease->waiting)
            return false;
        lease->queue = NULL;
    }
    const struct passwd *owner = getpwuid(status.st_uid);
    lease->user = owner ? text_format(arena, "%s", owner->pw_name)
                        : text_format(arena, "%u", (unsigned)status.st_uid);
    return true;
}

static int by_age(const void *left, const void *right)
{
    const struct lease *a = left, *b = right;
    return a->since != b->since ? (a->since > b->since) - (a->since < b->since)
                                : strcmp(a->run_identity, b->run_identity);
}

// Where a run has both its leader and an agent on one machine, both lease the same GPUs.
static void drop_repeated_gpus(struct leases *leases)
{
    for (size_t i = 1; i < leases->count; i++) {
        const struct lease *earlier = &leases->items[i - 1];
        struct lease *lease = &leases->items[i];
        if (text_equal(earlier->run_identity, lease->run_identity) && earlier->gpus.count &&
            lease->gpus.count &&
            text_equal(earlier->gpus.items->device.host, lease->gpus.items->device.host))
            lease->gpus.count = 0;
    }
}

static bool read_folder(struct arena *arena, struct leases *leases, struct error *error)
{
    DIR *listing = opendir(lease_folder_path());
    if (!listing)
        return lease_folder_fail(error, "read");
    struct liveness_probe probe = {.arena = arena};
    *leases = (struct leases){0};
    struct lease lease;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (lease_file_run_number(entry->d_name) && read_live_lease(&probe, entry->d_name, &lease))
            LIST_ADD(arena, leases, lease);
    closedir(listing);
    if (leases->count)
        qsort(leases->items, leases->count, sizeof *leases->items, by_age);
    drop_repeated_gpus(leases);
    return true;
}

static int lock_and_read(struct arena *arena, int kind, struct leases *leases, struct error *error)
{
    int folder = open(lease_folder_path(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        lease_folder_fail(error, "open");
        return -1;
    }
    if (lock_folder(folder, kind, error) && read_folder(arena, leases, error))
        return folder;
    close(folder);
    return -1;
}

bool lease_folder_lock(struct arena *arena, int *lock, struct leases *leases, struct error *error)
{
    *lock = lock_and_read(arena, LOCK_EX, leases, error);
    return *lock >= 0;
}

bool lease_folder_read(struct arena *arena, struct leases *leases, struct error *error)
{
    *leases = (struct leases){0};
    if (access(lease_folder_path(), F_OK) != 0)
        return true;
    int lock = lock_and_read(arena, LOCK_SH, leases, error);
    if (lock >= 0)
        close(lock);
    return lock >= 0;
}

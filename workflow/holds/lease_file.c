#include "workflow/holds/lease_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <poll.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "os/clock.h"
#include "report/escape.h"
#include "workflow/holds/liveness.h"

enum {
    LARGEST_FILE = 1 << 18,
    LOCK_SECONDS = 120,
    LONGEST_PAUSE_MS = 32,
    // A waiter renews its file whenever it looks for room. One that is stopped, as by Ctrl-Z, must
    // not keep idle GPUs from everyone.
    SUSPENDED_SECONDS = 60,
    // Out of the way of the descriptors that shell scripts use by number.
    LEAST_DESCRIPTOR = 64,
};

static void add_text(struct text *json, const char *key, const char *value)
{
    if (value)
        text_add_format(json, "\"%s\":\"%s\",", key, escape_json(json->arena, value));
}

const char *lease_text(struct arena *arena, const struct lease *lease)
{
    struct text json = {.arena = arena};
    text_add_string(&json, "{");
    add_text(&json, "mark", lease->mark);
    add_text(&json, "name", lease->name);
    add_text(&json, "queue", lease->queue);
    text_add_format(&json, "\"since\":%jd,\"waiting\":%s,\"gpus\":[", (intmax_t)lease->since,
                    lease->waiting ? "true" : "false");
    LIST_EACH (gpu, &lease->gpus) {
        text_add_string(&json, gpu == lease->gpus.items ? "{" : ",{");
        add_text(&json, "host", gpu->device.host);
        add_text(&json, "uuid", gpu->device.uuid);
        text_add_format(&json, "\"physical\":%d,\"share\":%u,\"memory\":%ju,\"of\":%ju}",
                        gpu->device.physical, gpu->amount.share,
                        (uintmax_t)MIN(gpu->amount.memory, INT64_MAX), (uintmax_t)gpu->memory);
    }
    text_add_string(&json, "],\"ports\":[");
    LIST_EACH (port, &lease->ports)
        text_add_format(&json, "%s%u", port == lease->ports.items ? "" : ",", *port);
    text_add_string(&json, "]}");
    return text_string(&json);
}

static const char *kept(struct arena *arena, const char *text)
{
    return text ? text_copy(arena, text, strlen(text)) : NULL;
}

static bool parse_gpu(struct arena *arena, json_t *json, struct lease *lease)
{
    const char *host, *uuid = NULL;
    json_int_t physical, share, memory, whole;
    if (json_unpack(json, "{s:s, s?s, s:I, s:I, s:I, s:I}", "host", &host, "uuid", &uuid,
                    "physical", &physical, "share", &share, "memory", &memory, "of", &whole) != 0 ||
        physical < 0 || physical >= MAX_GPUS || share < 0 || share > WHOLE_GPU || memory < 0 ||
        whole < 0)
        return false;
    struct device_ref device = {kept(arena, host), kept(arena, uuid), (int32_t)physical};
    LIST_ADD(arena, &lease->gpus, (struct leased_gpu){device, {(uint32_t)share, memory}, whole});
    return true;
}

bool lease_parse(struct arena *arena, const char *text, struct lease *lease)
{
    json_t *json = json_loads(text, 0, NULL), *gpus = NULL, *ports = NULL;
    const char *mark, *name, *queue = NULL;
    json_int_t since;
    int waiting;
    bool ok = json && json_unpack(json, "{s:s, s:s, s?s, s:I, s:b, s:o, s:o}", "mark", &mark,
                                  "name", &name, "queue", &queue, "since", &since, "waiting",
                                  &waiting, "gpus", &gpus, "ports", &ports) == 0;
    if (ok)
        *lease = (struct lease){.mark = kept(arena, mark),
                                .name = kept(arena, name),
                                .queue = kept(arena, queue),
                                .since = since,
                                .waiting = waiting};
    for (size_t i = 0; ok && i < json_array_size(gpus); i++)
        ok = parse_gpu(arena, json_array_get(gpus, i), lease);
    for (size_t i = 0; ok && i < json_array_size(ports); i++)
        LIST_ADD(arena, &lease->ports, (uint16_t)json_integer_value(json_array_get(ports, i)));
    json_decref(json);
    return ok && run_identity(lease->mark);
}

static bool folder_failure(struct error *error, const char *action)
{
    error_fail(error, STATUS_SYSTEM, "cannot %s \"%s\", where runs claim this machine's GPUs: %s",
               action, run_folder(), strerror(errno));
    return error_help(error, "set DPENGINE_CLAIMS_DIR, for every user, to a local folder that all "
                             "may write in (mode 1777)");
}

// Anyone can lock the folder, so the wait has an end.
static bool lock_folder(int folder, int kind, struct error *error)
{
    double deadline = clock_seconds() + LOCK_SECONDS;
    for (int pause = 1; flock(folder, kind | LOCK_NB) != 0;
         pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
        if (errno != EWOULDBLOCK)
            return folder_failure(error, "lock");
        if (clock_seconds() > deadline) {
            error_fail(error, STATUS_SYSTEM, "another process has kept \"%s\" locked for %d s",
                       run_folder(), LOCK_SECONDS);
            return error_help(error, "`lslocks` shows which");
        }
        poll(NULL, 0, pause);
    }
    return true;
}

struct reading {
    struct arena *arena;
    int folder;
    bool searched;
    struct run_processes processes;
};

static bool has_process(struct reading *reading, const struct lease *lease)
{
    if (!reading->searched)
        reading->processes = run_processes_find(reading->arena);
    reading->searched = true;
    return run_processes_have(&reading->processes, run_identity(lease->mark));
}

// The name may be anyone's link, pipe or huge file.
static bool read_live_lease(struct reading *reading, const char *name, struct lease *lease)
{
    int file = openat(reading->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    struct stat status;
    bool parsed =
        fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= LARGEST_FILE;
    if (parsed) {
        char *text = arena_alloc(reading->arena, status.st_size + 1, 1);
        parsed = read(file, text, status.st_size) > 0 && lease_parse(reading->arena, text, lease);
    }
    bool live = parsed && (run_file_is_locked(file) || has_process(reading, lease));
    close(file);
    if (parsed && !live && status.st_uid == geteuid())
        unlinkat(reading->folder, name, 0);
    if (!live)
        return false;
    if (time(NULL) - status.st_mtime > SUSPENDED_SECONDS) {
        if (lease->waiting)
            return false;
        lease->queue = NULL;
    }
    const struct passwd *owner = getpwuid(status.st_uid);
    lease->user = owner ? kept(reading->arena, owner->pw_name)
                        : text_format(reading->arena, "%u", (unsigned)status.st_uid);
    return true;
}

static int by_age(const void *left, const void *right)
{
    const struct lease *a = left, *b = right;
    return a->since != b->since ? (a->since > b->since) - (a->since < b->since)
                                : strcmp(a->mark, b->mark);
}

// Where a run has both its leader and an agent on one machine, they claim the same.
static void drop_repeated_gpus(struct leases *leases)
{
    for (size_t i = 1; i < leases->count; i++) {
        const struct lease *earlier = &leases->items[i - 1];
        struct lease *lease = &leases->items[i];
        if (text_equal(earlier->mark, lease->mark) && earlier->gpus.count && lease->gpus.count &&
            text_equal(earlier->gpus.items->device.host, lease->gpus.items->device.host))
            lease->gpus.count = 0;
    }
}

static bool read_folder(struct arena *arena, int folder, struct leases *leases, struct error *error)
{
    DIR *listing = opendir(run_folder());
    if (!listing)
        return folder_failure(error, "read");
    struct reading reading = {.arena = arena, .folder = folder};
    *leases = (struct leases){0};
    struct lease lease;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strncmp(entry->d_name, RUN_FILE_PREFIX, strlen(RUN_FILE_PREFIX)) == 0 &&
            read_live_lease(&reading, entry->d_name, &lease))
            LIST_ADD(arena, leases, lease);
    closedir(listing);
    if (leases->count)
        qsort(leases->items, leases->count, sizeof *leases->items, by_age);
    drop_repeated_gpus(leases);
    return true;
}

static int lock_and_read(struct arena *arena, int kind, struct leases *leases, struct error *error)
{
    int folder = open(run_folder(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        folder_failure(error, "open");
        return -1;
    }
    if (lock_folder(folder, kind, error) && read_folder(arena, folder, leases, error))
        return folder;
    close(folder);
    return -1;
}

bool leases_lock(struct arena *arena, int *lock, struct leases *leases, struct error *error)
{
    *lock = lock_and_read(arena, LOCK_EX, leases, error);
    return *lock >= 0;
}

bool leases_read(struct arena *arena, struct leases *leases, struct error *error)
{
    *leases = (struct leases){0};
    if (access(run_folder(), F_OK) != 0)
        return true;
    int lock = lock_and_read(arena, LOCK_SH, leases, error);
    if (lock >= 0)
        close(lock);
    return lock >= 0;
}

int lease_file_create(const char *path, struct error *error)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file < 0) {
        folder_failure(error, "write in");
        return -1;
    }
    // Whatever the umask, other users must be able to read it, once it is locked.
    if (!run_file_lock(file) || fchmod(file, 0644) != 0) {
        folder_failure(error, "lock a file in");
        unlink(path);
        close(file);
        return -1;
    }
    int moved = fcntl(file, F_DUPFD, LEAST_DESCRIPTOR);
    if (moved < 0)
        return file;
    close(file);
    return moved;
}

bool lease_file_write(struct arena *arena, int file, const struct lease *lease, struct error *error)
{
    const char *text = lease_text(arena, lease);
    ssize_t length = (ssize_t)strlen(text);
    errno = ENOSPC;
    return (pwrite(file, text, length, 0) == length && ftruncate(file, length) == 0) ||
           folder_failure(error, "write in");
}

#include "workflow/holds/lease_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/holds/lease_file.h"
#include "workflow/holds/liveness.h"
#include "workflow/holds/marker.h"
#include "workflow/holds/queue_folder.h"

enum {
    LONGEST_PAUSE_MS = 32,
    // Of a run that has a place in the queue but no pipe. One that is stopped, as by Ctrl-Z, must
    // not keep idle GPUs from everyone.
    SUSPENDED_SECONDS = 60,
};

// Only its owner can remove a dead run's file, so this remembers that /proc was searched for it.
static bool is_over(struct liveness_probe *probe, const struct lease *lease, int file,
                    const struct stat *status)
{
    static uint64_t known[64];
    if (lease_file_is_locked(file))
        return false;
    uint64_t key = run_identity_number(lease->run_identity) ^ status->st_ino;
    uint64_t *slot = &known[key % COUNT_OF(known)];
    if (*slot != key &&
        (lease->waiting || run_liveness(probe, lease->run_identity, file) == LIVENESS_OVER))
        *slot = key;
    return *slot == key;
}

static bool read_live_lease(struct liveness_probe *probe, const char *name, struct lease *lease)
{
    struct arena *arena = probe->arena;
    int file = lease_file_open(arena, name);
    if (file < 0)
        return false;
    struct stat status;
    bool loaded = lease_file_load(arena, file, lease, &status);
    bool live = loaded && !is_over(probe, lease, file, &status);
    close(file);
    if (loaded && !live && status.st_uid == geteuid())
        lease_file_remove(arena, name);
    if (!live || clock_now_ms() / 1000 - status.st_mtime <= SUSPENDED_SECONDS)
        return live;
    lease->queue = NULL;
    return !lease->waiting;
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
        if (text_equal(earlier->run_identity, lease->run_identity) && !earlier->waiting &&
            !lease->waiting && earlier->gpus.count && lease->gpus.count &&
            text_equal(earlier->gpus.items->device.host, lease->gpus.items->device.host))
            lease->gpus.count = 0;
    }
}

static bool read_folder(struct arena *arena, enum queue_extent extent, struct leases *leases,
                        struct error *error)
{
    struct folder_listing listing;
    *leases = (struct leases){0};
    if (!queue_folder_list(arena, &listing, error))
        return false;
    queue_folder_read(arena, &listing, extent, leases);
    struct liveness_probe probe = {.arena = arena};
    struct lease lease;
    LIST_EACH (name, &listing.others)
        if (read_live_lease(&probe, *name, &lease))
            LIST_ADD(arena, leases, lease);
    LIST_EACH (each, leases)
        leases->latest = MAX(leases->latest, MAX(each->since, each->place.turn));
    if (leases->count)
        qsort(leases->items, leases->count, sizeof *leases->items, by_age);
    drop_repeated_gpus(leases);
    return true;
}

// A run on a held plan has both a lease and a marker.
static bool is_leased(const struct leases *leases, size_t runs, const struct marker *marker)
{
    for (size_t i = 0; i < runs; i++)
        if (!leases->items[i].waiting && leases->items[i].gpus.count &&
            text_equal(leases->items[i].run_identity, marker->lease.run_identity))
            return true;
    return false;
}

// A plan writes its marker before it drops its lease, so reading in this order misses neither.
static bool read_with_markers(struct arena *arena, enum queue_extent extent, struct leases *leases,
                              struct error *error)
{
    struct markers markers;
    if (!read_folder(arena, extent, leases, error) || !markers_read(arena, &markers, error))
        return false;
    size_t runs = leases->count;
    LIST_EACH (marker, &markers) {
        bool is_repeated = marker != markers.items && marker[-1].key == marker->key;
        marker->lease.marker = marker;
        if (!is_repeated && marker_binds(marker) && !is_leased(leases, runs, marker))
            LIST_ADD(arena, leases, marker->lease);
    }
    return true;
}

bool lease_folder_read(struct arena *arena, struct leases *leases, struct error *error)
{
    return read_with_markers(arena, QUEUE_FRONT, leases, error);
}

bool lease_folder_read_all(struct arena *arena, struct leases *leases, struct error *error)
{
    return read_with_markers(arena, QUEUE_WHOLE, leases, error);
}

bool lease_folder_read_runs(struct arena *arena, struct leases *leases, struct error *error)
{
    return read_folder(arena, QUEUE_FRONT, leases, error);
}

int lease_folder_lock(double *seconds, struct error *error)
{
    int folder = open(lease_folder_path(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        lease_folder_fail(error, "open");
        return -1;
    }
    double deadline = clock_seconds() + *seconds;
    for (int pause = 1; flock(folder, LOCK_EX | LOCK_NB) != 0;
         pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
        if (errno != EWOULDBLOCK || clock_seconds() >= deadline) {
            *seconds = 0;
            return folder;
        }
        poll(NULL, 0, pause);
    }
    *seconds = LEASE_LOCK_SECONDS;
    return folder;
}

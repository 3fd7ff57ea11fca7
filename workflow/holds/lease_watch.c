#include "workflow/holds/lease_watch.h"

#include <unistd.h>

#include "os/clock.h"
#include "workflow/holds/lease_file.h"
#include "workflow/holds/run_identity.h"

// Time enough for a run to write its lease again, unless it is suspended.
#define RENEWAL_SECONDS 3.0

static bool is_missing(struct arena *arena, int file, const struct strings *names)
{
    struct stat status;
    struct lease lease;
    if (fstat(file, &status) != 0 || status.st_nlink || !lease_file_is_locked(file) ||
        !lease_file_load(arena, file, &lease, &status) || lease.waiting || !lease.gpus.count)
        return false;
    LIST_EACH (name, names)
        if (lease_file_run_number(*name) == run_identity_number(lease.run_identity))
            return false;
    return true;
}

bool lease_watch_misses_one(struct lease_watch *watch, struct arena *arena,
                            const struct strings *names)
{
    bool misses = false;
    for (size_t i = 0; i < watch->count && !misses; i++)
        misses = is_missing(arena, watch->files[i], names);
    if (misses && !watch->gives_up_at)
        watch->gives_up_at = clock_seconds() + RENEWAL_SECONDS;
    if (misses && clock_seconds() < watch->gives_up_at)
        return true;

    lease_watch_end(watch);
    LIST_EACH (name, names) {
        int file = watch->count < MOST_LEASES_WATCHED ? lease_file_open(arena, *name) : -1;
        if (file >= 0)
            watch->files[watch->count++] = file;
    }
    return false;
}

void lease_watch_end(struct lease_watch *watch)
{
    while (watch->count)
        close(watch->files[--watch->count]);
    watch->gives_up_at = 0;
}

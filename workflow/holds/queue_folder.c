#include "workflow/holds/queue_folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda/sysfs.h"
#include "os/clock.h"
#include "workflow/holds/lease_file.h"

enum {
    OVERDUE_SECONDS = 15, // a run at the front renews its entry every few seconds
    UNANSWERED_SECONDS = 30,
};

static int by_lane_and_age(const void *left, const void *right)
{
    const struct queue_pipe *a = left, *b = right;
    if (a->lane != b->lane)
        return a->lane > b->lane ? 1 : -1;
    return a->since != b->since ? (a->since > b->since ? 1 : -1)
                                : strcmp(a->lease_name, b->lease_name);
}

static bool has_lane(const struct queue_pipes *pipes, uint64_t lane)
{
    LIST_EACH (pipe, pipes)
        if (pipe->lane == lane)
            return true;
    return false;
}

static struct strings without_pipes(struct arena *arena, const struct strings *names,
                                    const struct queue_pipes *pipes)
{
    struct map piped = {0};
    map_reserve(arena, &piped, pipes->count);
    LIST_EACH (pipe, pipes)
        map_add(arena, &piped, pipe->lease_name, strlen(pipe->lease_name), 0);
    struct strings rest = {0};
    LIST_EACH (name, names)
        if (map_find(&piped, *name, strlen(*name)) == MAP_ABSENT)
            LIST_ADD(arena, &rest, *name);
    return rest;
}

bool queue_folder_list(struct arena *arena, struct folder_listing *listing, struct error *error)
{
    *listing = (struct folder_listing){0};
    DIR *folder = opendir(lease_folder_path());
    if (!folder)
        return errno == ENOENT || lease_folder_fail(error, "read");
    struct strings leases = {0}, turns = {0};
    struct queue_pipe pipe;
    uint64_t lane;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (queue_pipe_parse(arena, name, &pipe))
            LIST_ADD(arena, &listing->pipes, pipe);
        else if (lease_file_run_number(name))
            LIST_ADD(arena, &leases, text_copy(arena, name, strlen(name)));
        else if (queue_lane_parse(name, &lane))
            LIST_ADD(arena, &turns, text_copy(arena, name, strlen(name)));
    }
    closedir(folder);
    if (listing->pipes.count)
        qsort(listing->pipes.items, listing->pipes.count, sizeof pipe, by_lane_and_age);
    listing->others =
        listing->pipes.count ? without_pipes(arena, &leases, &listing->pipes) : leases;
    LIST_EACH (name, &turns)
        if (queue_lane_parse(*name, &lane) && !has_lane(&listing->pipes, lane))
            lease_file_remove(arena, *name);
    return true;
}

// A run locks its lease file before it makes its pipe, and may not have opened that yet. One that
// waited had started nothing, so there is no need to search for its processes.
static void remove_if_dead(struct arena *arena, const struct queue_pipe *pipe)
{
    struct stat status;
    if (lstat(lease_file_path(arena, pipe->name), &status) != 0 || status.st_uid != geteuid())
        return;
    int file = lease_file_open(arena, pipe->lease_name);
    if (file < 0 ? errno == ENOENT : !lease_file_is_locked(file)) {
        lease_file_remove(arena, pipe->lease_name);
        lease_file_remove(arena, pipe->name);
    }
    if (file >= 0)
        close(file);
}

int queue_folder_open_pipe(struct arena *arena, const struct queue_pipe *pipe)
{
    int descriptor = queue_pipe_open(arena, pipe);
    if (descriptor < 0 && errno == ENXIO)
        remove_if_dead(arena, pipe);
    return descriptor;
}

static bool is_seen_stopped(struct arena *arena, const struct queue_place *place)
{
    if (!place->pid || place->pid_namespace != queue_pid_namespace())
        return false;
    const char *line =
        sysfs_line(arena, text_format(arena, "/proc/%jd/stat", (intmax_t)place->pid));
    const char *name_end = line ? strrchr(line, ')') : NULL;
    return name_end && strncmp(name_end, ") T", 3) == 0;
}

// The pipe is asked first, since a run writes what it has found before it answers.
static bool read_entry(struct arena *arena, const struct queue_pipe *pipe, struct lease *entry)
{
    int descriptor = queue_folder_open_pipe(arena, pipe);
    if (descriptor < 0)
        return false;
    int64_t unanswered = queue_pipe_unanswered(descriptor);
    close(descriptor);
    int file = lease_file_open(arena, pipe->lease_name);
    if (file < 0) {
        queue_pipe_wake(arena, pipe); // so that it writes again what a cleaner has removed
        return false;
    }
    struct stat status;
    bool loaded = lease_file_load(arena, file, entry, &status);
    close(file);
    if (!loaded || !entry->waiting)
        return loaded;
    entry->place.pipe = pipe;
    entry->place.behind = 0;
    entry->place.is_overdue = clock_now_ms() / 1000 - status.st_mtime > OVERDUE_SECONDS;
    // Its process may be out of sight, or frozen with its container.
    entry->place.is_suspended =
        unanswered > UNANSWERED_SECONDS || is_seen_stopped(arena, &entry->place);
    if (unanswered >= 0)
        lease_note_waking(entry);
    return true;
}

static void read_lane(struct arena *arena, const struct queue_pipe *first,
                      const struct queue_pipe *end, enum queue_extent extent, struct leases *leases)
{
    int64_t turn = queue_lane_turn(arena, first->lane);
    struct map ceding = {0};    // for each shape, the entry that stands for the rest of that shape
    uint32_t last = MAP_ABSENT; // the entry that keeps it all
    for (const struct queue_pipe *pipe = first; pipe < end; pipe++) {
        leases->latest = MAX(leases->latest, MAX(pipe->since, turn));
        uint32_t ahead = last == MAP_ABSENT && pipe->shape
                             ? map_find(&ceding, &pipe->shape, sizeof pipe->shape)
                             : last;
        struct lease entry;
        if (ahead != MAP_ABSENT) {
            leases->items[ahead].place.behind++;
        } else if (read_entry(arena, pipe, &entry) &&
                   (extent == QUEUE_WHOLE || !entry.place.is_suspended)) {
            entry.place.turn = MAX(entry.place.turn, turn);
            if (extent == QUEUE_FRONT && lease_keeps_all(&entry))
                last = (uint32_t)leases->count;
            else if (extent == QUEUE_FRONT && entry.waiting)
                map_add(arena, &ceding, &pipe->shape, sizeof pipe->shape, (uint32_t)leases->count);
            LIST_ADD(arena, leases, entry);
        }
    }
}

void queue_folder_read(struct arena *arena, const struct folder_listing *listing,
                       enum queue_extent extent, struct leases *leases)
{
    const struct queue_pipes *pipes = &listing->pipes;
    for (size_t first = 0, end; first < pipes->count; first = end) {
        for (end = first; end < pipes->count && pipes->items[end].lane == pipes->items[first].lane;)
            end++;
        read_lane(arena, &pipes->items[first], &pipes->items[end], extent, leases);
    }
}

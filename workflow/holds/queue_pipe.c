#include "workflow/holds/queue_pipe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/holds/lease_file.h"

// .dpengine-queue-LANE-SHAPE-SINCE-LEASE, where LEASE is the name of the run's lease file. It is
// hidden so that `grep TEXT *` in the folder does not hang on it.
#define PIPE_PREFIX ".dpengine-queue-"
#define TURN_PREFIX ".dpengine-turn-"

enum { NANOSECONDS = 1000000000 };

static uint64_t lane_of(struct arena *arena, const struct lease *entry)
{
    struct text text = {.arena = arena};
    text_add_format(&text, "%u %s %s", (unsigned)geteuid(), entry->queue ? entry->queue : "",
                    entry->place.has_held_plan ? entry->name : "");
    LIST_EACH (gpu, &entry->gpus)
        text_add_format(&text, " %d %s", gpu->device.physical,
                        gpu->device.uuid ? gpu->device.uuid : "");
    return hash_bytes(text.bytes, text.length);
}

struct queue_pipe queue_pipe_of(struct arena *arena, const struct lease *entry,
                                const char *lease_name)
{
    struct queue_pipe pipe = {NULL, lease_name, lane_of(arena, entry), entry->place.shape,
                              entry->since};
    pipe.name = text_format(arena, PIPE_PREFIX "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%s", pipe.lane,
                            pipe.shape, (uint64_t)pipe.since, lease_name);
    return pipe;
}

// Reads a number and the character after it.
static bool take_number(const char **at, char next, uint64_t *number)
{
    char *end;
    *number = strtoull(*at, &end, 16);
    if (end == *at || *end != next)
        return false;
    *at = end + 1;
    return true;
}

bool queue_pipe_parse(struct arena *arena, const char *name, struct queue_pipe *pipe)
{
    if (strncmp(name, PIPE_PREFIX, strlen(PIPE_PREFIX)) != 0)
        return false;
    const char *at = name + strlen(PIPE_PREFIX);
    uint64_t lane, shape, since;
    if (!take_number(&at, '-', &lane) || !take_number(&at, '-', &shape) ||
        !take_number(&at, '-', &since) || since > INT64_MAX || !lease_file_run_number(at))
        return false;
    const char *copy = text_copy(arena, name, strlen(name));
    *pipe = (struct queue_pipe){copy, copy + (at - name), lane, shape, (int64_t)since};
    return true;
}

static void write_byte(int descriptor)
{
    ssize_t written = write(descriptor, "", 1);
    (void)written; // a run that has just gone needs no waking
}

// What would have woken the run may have happened just before this.
int queue_pipe_create(struct arena *arena, const struct queue_pipe *pipe, struct error *error)
{
    const char *path = lease_file_path(arena, pipe->name);
    int own = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    if (own >= 0 && fchmod(own, 0622) == 0) {
        write_byte(own);
        return own;
    }
    lease_folder_fail(error, "make a named pipe in");
    unlink(path);
    if (own >= 0)
        close(own);
    return -1;
}

int queue_pipe_open(struct arena *arena, const struct queue_pipe *pipe)
{
    int descriptor =
        open(lease_file_path(arena, pipe->name), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0 || (fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode)))
        return descriptor;
    close(descriptor);
    return -1;
}

static int bytes_in(int descriptor)
{
    int count = 0;
    ioctl(descriptor, FIONREAD, &count);
    return count;
}

// One byte may be the one that the run is answering. A third would only hide how long it has left
// the second unanswered, since each write sets the pipe's time.
void queue_pipe_wake(struct arena *arena, const struct queue_pipe *pipe)
{
    int descriptor = queue_pipe_open(arena, pipe);
    if (descriptor < 0)
        return;
    if (bytes_in(descriptor) < 2)
        write_byte(descriptor);
    close(descriptor);
}

int64_t queue_pipe_unanswered(int descriptor)
{
    struct stat status;
    if (!bytes_in(descriptor) || fstat(descriptor, &status) != 0)
        return -1;
    return MAX(clock_now_ms() / 1000 - status.st_mtime, 0);
}

static bool read_byte(int own)
{
    char byte;
    return read(own, &byte, 1) == 1;
}

bool queue_pipe_begin_answer(int own)
{
    int count = bytes_in(own);
    while (count > 1 && read_byte(own))
        count--;
    if (count)
        futimens(own, NULL); // it is not suspended, however long ago it was woken
    return count > 0;
}

void queue_pipe_end_answer(int own)
{
    read_byte(own);
}

static const char *turn_path(struct arena *arena, uint64_t lane)
{
    return lease_file_path(arena, text_format(arena, TURN_PREFIX "%" PRIx64, lane));
}

int64_t queue_lane_turn(struct arena *arena, uint64_t lane)
{
    struct stat status;
    if (lstat(turn_path(arena, lane), &status) != 0 || status.st_mtime < 0 ||
        status.st_mtime >= INT64_MAX / NANOSECONDS)
        return 0;
    return status.st_mtime * NANOSECONDS + status.st_mtim.tv_nsec;
}

// If this fails, the user gets one turn more than is fair.
void queue_lane_set_turn(struct arena *arena, uint64_t lane, int64_t turn)
{
    const char *path = turn_path(arena, lane);
    struct timespec time = {turn / NANOSECONDS, turn % NANOSECONDS};
    mknod(path, S_IFREG | 0600, 0);
    utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW);
}

bool queue_lane_parse(const char *name, uint64_t *lane)
{
    if (strncmp(name, TURN_PREFIX, strlen(TURN_PREFIX)) != 0)
        return false;
    name += strlen(TURN_PREFIX);
    return take_number(&name, '\0', lane);
}

int64_t queue_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? (int64_t)status.st_ino : 0;
}

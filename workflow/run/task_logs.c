#include "workflow/run/task_logs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/units.h"
#include "os/clock.h"
#include "os/folders.h"
#include "os/output_queue.h"

enum {
    MOST_WAITING_BYTES = 64 << 20,
    HUNG_SECONDS = 5,
    LONGEST_NAME_PART = 100,
    MOST_FOLDER_TRIES = 100000,
};

// What the thread is asked to do. A piece for a file is its name, a NUL, and whole lines.
enum log_work { CHECK_FOLDER, NAME_RUN_FOLDER, WRITE_FILE };

struct log_file {
    const char *name;
    uint64_t dropped; // lines since the last one that was kept
};

struct log_line {
    const char *file; // a log_file's name, so its address stands for the file
    size_t start, length;
};

struct task_logs {
    struct arena arena; // its own, since a hung thread may outlast every other
    struct output_queue *queue;
    const char *folder;
    struct log_file *files; // by task number
    LIST(struct log_line) lines;
    struct text bytes, piece;
    uint64_t lines_added, bytes_queued, bytes_seen_done;
    double answered_at; // when the thread was last seen to be idle, or to get on
    bool told_of_folder, told_of_failure, told_of_hang, told_of_drops, has_dropped;

    // The thread's. `run_folder` may be read once `has_run_folder` is set.
    char wanted_folder[PATH_MAX], run_folder[PATH_MAX + 16];
    atomic_bool has_run_folder;
    atomic_int failure; // the latest errno
    atomic_uint_least64_t bytes_done, lines_written;
};

// The folder is always a new one. So nobody else's file or link is in it, and runs that have one
// id in different stores do not mix.
static bool make_run_folder(struct task_logs *logs)
{
    for (int try = 1; !logs->has_run_folder; try++) {
        snprintf(logs->run_folder, sizeof logs->run_folder, try > 1 ? "%s.%d" : "%s",
                 logs->wanted_folder, try);
        if (mkdir(logs->run_folder, 0700) == 0)
            logs->has_run_folder = true;
        else if (errno != EEXIST || try == MOST_FOLDER_TRIES)
            return false;
    }
    return true;
}

// A file is opened for each piece, since there may be more tasks than descriptors, and since a
// network file system shows others only what has been closed.
static bool write_file(struct task_logs *logs, const char *name, const char *bytes, size_t length)
{
    char path[2 * PATH_MAX];
    if (!make_run_folder(logs))
        return false;
    snprintf(path, sizeof path, "%s/%s", logs->run_folder, name);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
    if (file < 0)
        return false;
    size_t done = 0, lines = 0;
    for (ssize_t written;
         done < length && (written = write(file, bytes + done, length - done)) > 0;)
        done += written;
    int cause = errno;
    if (close(file) != 0)
        return false;
    for (size_t i = 0; i < done; i++)
        lines += bytes[i] == '\n';
    logs->lines_written += lines;
    errno = cause;
    return done == length;
}

static bool do_work(void *context, int work, const char *bytes, size_t length)
{
    struct task_logs *logs = context;
    size_t head = strlen(bytes) + 1;
    bool done = true;
    if (work == CHECK_FOLDER) // the "/." at its end fails for what is no folder
        done = folders_make(logs->folder) && access(bytes, W_OK | X_OK) == 0;
    else if (work == NAME_RUN_FOLDER)
        snprintf(logs->wanted_folder, sizeof logs->wanted_folder, "%s", bytes);
    else
        done = write_file(logs, bytes, bytes + head, length - head);
    if (!done)
        logs->failure = errno;
    logs->bytes_done += length;
    return true;
}

static void ask(struct task_logs *logs, enum log_work work, const char *bytes, size_t length)
{
    if (logs->bytes_done == logs->bytes_queued)
        logs->answered_at = clock_seconds();
    logs->bytes_queued += length;
    output_queue_add(logs->queue, work, bytes, length);
}

static bool is_hung(struct task_logs *logs)
{
    uint64_t done = logs->bytes_done;
    if (done != logs->bytes_seen_done || done == logs->bytes_queued)
        logs->answered_at = clock_seconds();
    logs->bytes_seen_done = done;
    return clock_seconds() > logs->answered_at + HUNG_SECONDS;
}

bool task_logs_are_busy(struct task_logs *logs)
{
    return (logs->lines.count || logs->bytes_done != logs->bytes_queued) && !is_hung(logs);
}

struct task_logs *task_logs_open(const char *folder, struct error *error)
{
    struct arena own = {0}, *arena;
    struct task_logs *logs = NEW(&own, struct task_logs);
    logs->arena = own;
    logs->bytes.arena = logs->piece.arena = arena = &logs->arena;
    logs->folder = text_format(arena, "%s", folder);
    logs->queue = output_queue_new(arena, do_work, logs);

    // The thread starts here, and must take no signal: neither the run's, nor `ulimit -f`'s.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const char *inside = text_format(arena, "%s/.", folder);
    ask(logs, CHECK_FOLDER, inside, strlen(inside));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    while (task_logs_are_busy(logs))
        usleep(1000);
    if (!logs->failure)
        return logs;
    error_fail(error, STATUS_INPUT, "cannot write logs in \"%s\": %s", folder,
               strerror(logs->failure));
    error_help(error, "give --log-dir a folder of your own");
    task_logs_close(logs, error->arena);
    return NULL;
}

// With "_" for all that would mean something in a path, to a shell or to a terminal.
static const char *name_part(struct arena *arena, const char *name)
{
    char *part = text_copy(arena, name, strnlen(name, LONGEST_NAME_PART));
    for (char *at = part; *at; at++) {
        bool is_plain = (*at >= '0' && *at <= '9') || ((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z');
        if (!is_plain && (at == part || !strchr("-.", *at)))
            *at = '_';
    }
    return part;
}

void task_logs_start(struct task_logs *logs, int64_t run_id, const struct tasks *tasks,
                     const struct task *task, uint32_t attempt)
{
    struct arena *arena = &logs->arena;
    if (!logs->files) {
        logs->files = NEW_ARRAY(arena, struct log_file, tasks->count);
        const char *path = text_format(arena, "%s/%s-%jd", logs->folder,
                                       name_part(arena, tasks->request->name), (intmax_t)run_id);
        ask(logs, NAME_RUN_FOLDER, path, strlen(path));
    }
    const char *job = task_job(tasks, task)->name;
    if (strlen(job) > LONGEST_NAME_PART)
        job = text_format(arena, "%s-%u", name_part(arena, job), task->job);
    logs->files[task_number(tasks, task)] = (struct log_file){
        text_format(arena, "%s.%u.%u.attempt%u.log", job, task->replica, task->index, attempt), 0};
}

static void add_line(struct task_logs *logs, const char *file, const char *source,
                     const char *bytes, size_t length)
{
    int64_t now = clock_now_ms();
    char stamp[32];
    struct tm parts;
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&(time_t){now / 1000}, &parts));
    size_t start = logs->bytes.length;
    text_add_format(&logs->bytes, "%s.%03dZ %s ", stamp, (int)(now % 1000), source);
    text_add(&logs->bytes, bytes, length);
    text_add(&logs->bytes, "\n", 1);
    LIST_ADD(&logs->arena, &logs->lines,
             (struct log_line){file, start, logs->bytes.length - start});
    logs->lines_added++;
}

void task_logs_add(struct task_logs *logs, uint32_t task, const char *source, const char *bytes,
                   size_t length)
{
    struct log_file *file = &logs->files[task];
    if (logs->bytes.length >= MOST_WAITING_BYTES) {
        logs->has_dropped = true;
        logs->lines_added++;
        file->dropped++;
        return;
    }
    if (file->dropped) {
        char gap[80];
        add_line(logs, file->name, "run", gap,
                 snprintf(gap, sizeof gap, "lines missing here, as the disk fell behind: %ju",
                          (uintmax_t)file->dropped));
        file->dropped = 0;
    }
    length -= length && bytes[length - 1] == '\n';
    length -= length && bytes[length - 1] == '\r';
    add_line(logs, file->name, source, bytes, length);
}

static int compare_lines(const void *a, const void *b)
{
    const struct log_line *first = a, *second = b;
    if (first->file != second->file)
        return (uintptr_t)first->file < (uintptr_t)second->file ? -1 : 1;
    return first->start < second->start ? -1 : first->start > second->start;
}

// Lines gather while the thread writes, so the slower the disk, the fewer and larger its writes.
static void hand_over(struct task_logs *logs)
{
    enum { FULL_PIECE = 1 << 20 }; // so that a slow disk is seen to get on
    qsort(logs->lines.items, logs->lines.count, sizeof *logs->lines.items, compare_lines);
    const struct log_line *end = logs->lines.items + logs->lines.count;
    for (const struct log_line *line = logs->lines.items; line < end;) {
        const char *file = line->file;
        logs->piece.length = 0;
        text_add(&logs->piece, file, strlen(file) + 1);
        for (; line < end && line->file == file && logs->piece.length < FULL_PIECE; line++)
            text_add(&logs->piece, logs->bytes.bytes + line->start, line->length);
        ask(logs, WRITE_FILE, logs->piece.bytes, logs->piece.length);
    }
    logs->lines.count = logs->bytes.length = 0;
}

static bool is_news(bool holds, bool *told)
{
    if (!holds || *told)
        return false;
    return *told = true;
}

const char *task_logs_advance(struct task_logs *logs, struct arena *arena)
{
    if (output_queue_state(logs->queue, true).is_empty && logs->lines.count)
        hand_over(logs);
    if (is_news(logs->has_run_folder, &logs->told_of_folder))
        return text_format(arena, "logs are in %s", logs->run_folder);
    if (is_news(logs->failure, &logs->told_of_failure))
        return text_format(arena, "logs in %s are being lost: %s; the tasks go on", logs->folder,
                           strerror(logs->failure));
    if (is_news(is_hung(logs), &logs->told_of_hang))
        return text_format(arena,
                           "%s has not answered for %d s; the tasks go on, and up to %s of "
                           "their logs wait in memory",
                           logs->folder, HUNG_SECONDS, units_size(arena, MOST_WAITING_BYTES));
    if (is_news(logs->has_dropped, &logs->told_of_drops))
        return text_format(arena, "logs in %s are being lost, as it is slower than the tasks",
                           logs->folder);
    return NULL;
}

const char *task_logs_folder(const struct task_logs *logs)
{
    return logs->has_run_folder ? logs->run_folder : NULL;
}

const char *task_logs_close(struct task_logs *logs, struct arena *arena)
{
    uint64_t lost = logs->lines_added - logs->lines_written;
    const char *notice = !lost ? NULL
                               : text_format(arena, "the logs in %s lack %s line%s", logs->folder,
                                             units_count(arena, lost), text_plural(lost));
    if (logs->bytes_done != logs->bytes_queued) // the thread cannot be waited for
        return notice;
    while (!output_queue_state(logs->queue, false).is_empty)
        usleep(100);
    output_queue_close(logs->queue);
    struct arena own = logs->arena;
    arena_free(&own);
    return notice;
}

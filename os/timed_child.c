#include "os/timed_child.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "os/clock.h"

enum { READ_SIZE = 1 << 16 };

// Sleeps are short, so that a long one shows that this process was suspended.
#define LONGEST_SLEEP_SECONDS 0.25

static void restart_deadline(struct timed_child *timed)
{
    child_stop_at(&timed->child, clock_seconds() + timed->deadline_ms / 1e3, timed->grace_ms / 1e3);
}

static void start(struct arena *arena, struct timed_child *timed)
{
    struct child *child = &timed->child;
    timed->output = timed->errors = (struct text){.arena = arena};
    child->streams[STDIN_FILENO] = CHILD_STREAM_TEXT;
    child->streams[STDOUT_FILENO] = child->streams[STDERR_FILENO] = CHILD_STREAM_PIPE;
    child->parent_death_signal = timed->grace_ms ? SIGTERM : SIGKILL;
    if (child_start(child, &(struct error){.arena = arena}))
        restart_deadline(timed);
}

// Handles each line that ends in the last `added` bytes of the output.
static void pass_lines_on(struct timed_child *timed, size_t added)
{
    char *bytes = timed->output.bytes, *stop = bytes + timed->output.length;
    for (char *end = stop - added; (end = memchr(end, '\n', stop - end)); end++) {
        if (timed->on_line) {
            const char *before = memrchr(bytes, '\n', end - bytes);
            *end = '\0';
            timed->on_line(timed->context, before ? before + 1 : bytes);
            *end = '\n';
        }
        if (timed->deadline_per_line)
            restart_deadline(timed);
    }
}

static size_t collect(struct timed_child *timed, int stream)
{
    char bytes[READ_SIZE];
    size_t length = child_read(&timed->child, stream, bytes, sizeof bytes);
    if (length > 0)
        text_add(stream == STDOUT_FILENO ? &timed->output : &timed->errors, bytes, length);
    if (length > 0 && stream == STDOUT_FILENO)
        pass_lines_on(timed, length);
    return length;
}

static void collect_rest(struct timed_child *timed)
{
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        for (size_t left = child_unread(&timed->child, stream), got = 1; left && got;) {
            got = collect(timed, stream);
            left -= MIN(got, left);
        }
    child_close_pipes(&timed->child);
}

static bool is_awaited(const struct timed_child *timed)
{
    return timed->child.state == CHILD_RUNNING && timed->child.stop.stage != CHILD_STOP_STUCK;
}

// Reads from it, and reaps or stops it. Returns when it is next due, or INFINITY if it is done.
static double serve(struct timed_child *timed, struct pollfd watched[2])
{
    if (!is_awaited(timed))
        return INFINITY;
    // At the deadline the poll may be stale, and a line that is waiting must count.
    bool is_due = clock_seconds() >= timed->child.stop.due;
    for (int i = 0; i < 2; i++)
        if (watched[i].revents || is_due)
            collect(timed, STDOUT_FILENO + i);
    double due = child_reap(&timed->child) ? INFINITY : child_advance_stop(&timed->child);
    if (!is_awaited(timed))
        collect_rest(timed);
    for (int i = 0; i < 2; i++)
        watched[i] = (struct pollfd){.fd = timed->child.pipes[STDOUT_FILENO + i], .events = POLLIN};
    return due;
}

static void serve_all(struct timed_child *children, size_t count, struct pollfd *watched,
                      const sigset_t *mask_while_asleep)
{
    for (;;) {
        double due = INFINITY;
        for (size_t i = 0; i < count; i++) {
            double own = serve(&children[i], &watched[2 * i]);
            due = MIN(due, own);
        }
        if (due == INFINITY)
            return;
        double before = clock_seconds(), wanted = MIN(MAX(due - before, 0), LONGEST_SLEEP_SECONDS);
        ppoll(watched, 2 * count, &(struct timespec){.tv_nsec = (long)(wanted * 1e9)},
              mask_while_asleep);

        // Ctrl-Z suspends the children too, and that time must not count as a hang.
        double slept = clock_seconds() - before;
        for (size_t i = 0; i < count && slept > wanted + LONGEST_SLEEP_SECONDS; i++)
            children[i].child.stop.due += slept;
    }
}

static void interrupt_sleep(int signal)
{
    (void)signal;
}

void timed_children_run(struct arena *arena, struct timed_child *children, size_t count)
{
    // SIGCHLD is let in only while sleeping, so that no child's end goes unnoticed.
    struct sigaction old_action;
    sigset_t ended, old_mask;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ended, &old_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = interrupt_sleep}, &old_action);
    sigset_t mask_while_asleep = old_mask;
    sigdelset(&mask_while_asleep, SIGCHLD);

    struct pollfd *watched = NEW_ARRAY(arena, struct pollfd, 2 * count);
    for (size_t i = 0; i < count; i++) {
        watched[2 * i].fd = watched[2 * i + 1].fd = -1;
        start(arena, &children[i]);
    }
    serve_all(children, count, watched, &mask_while_asleep);

    sigaction(SIGCHLD, &old_action, NULL);
    raise(SIGCHLD); // the caller may have children of its own, whose signal was taken here
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
}

bool timed_child_timed_out(const struct timed_child *timed)
{
    return timed->child.stop.stage > CHILD_STOP_SCHEDULED;
}

bool timed_child_succeeded(const struct timed_child *timed)
{
    return !timed_child_timed_out(timed) && child_shell_status(&timed->child) == 0;
}

static const char *last_line(struct arena *arena, const struct text *text)
{
    const char *bytes = text_string(text), *end = bytes + text->length;
    while (end > bytes && (end[-1] == '\n' || end[-1] == '\r'))
        end--;
    const char *before = memrchr(bytes, '\n', end - bytes), *line = before ? before + 1 : bytes;
    return text_copy(arena, line, end - line);
}

const char *timed_child_outcome(struct arena *arena, const struct timed_child *timed)
{
    const struct child *child = &timed->child;
    double seconds = timed->deadline_ms / 1e3;
    if (child->stop.stage == CHILD_STOP_STUCK)
        return text_format(arena, "gave no answer in %g s, and will not die: it is process %d",
                           seconds, child->pid);
    if (timed_child_timed_out(timed))
        return text_format(arena, "gave no answer in %g s, and was killed", seconds);
    if (child->state == CHILD_NOT_STARTED)
        return text_format(arena, "could not be started: %s", strerror(child->code));
    if (child->state == CHILD_SIGNALLED)
        return text_format(arena, "died of signal %d (%s)", child->code, strsignal(child->code));
    const char *line = last_line(arena, &timed->errors);
    return text_format(arena, "exited with status %d%s%s", child->code, *line ? ": " : "", line);
}

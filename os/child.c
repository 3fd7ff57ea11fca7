#include "os/child.h"

#include "os/clock.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { OUTPUT, ERRORS, STREAMS };

// A process that is stuck in a driver ignores SIGKILL. This is how long it gets to die.
#define DYING_SECONDS 5.0
#define NAP_SECONDS 0.25

struct watch {
    struct child *child;
    struct pollfd *streams;
    double deadline;
    size_t lines_end; // of the output that has been handed on
    int signal_sent;
    bool running;
};

static char **changed_environment(struct arena *arena, struct strings changes)
{
    struct strings result = {0};
    for (char **entry = environ; *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        bool changed = false;
        LIST_EACH (change, &changes)
            changed |= strcspn(*change, "=") == length && strncmp(*change, *entry, length) == 0;
        if (!changed)
            LIST_ADD(arena, &result, *entry);
    }
    LIST_EACH (change, &changes)
        if (strchr(*change, '='))
            LIST_ADD(arena, &result, *change);
    LIST_ADD(arena, &result, NULL);
    return (char **)result.items;
}

// A file in memory, unlike a pipe, takes input of any size at once and raises no SIGPIPE.
static int input_file(const char *input)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    ssize_t size = input ? (ssize_t)strlen(input) : 0;
    if (file >= 0 && size > 0 && pwrite(file, input, size, 0) != size) {
        close(file);
        return -1;
    }
    return file;
}

// Runs in the new process. Returns only if the program could not be started.
static void become(const struct child *child, const int files[3], char **environment, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, child->grace_ms ? SIGTERM : SIGKILL) != 0 || getppid() != parent)
        return;
    for (int stream = 0; stream < 3; stream++)
        if (dup2(files[stream], stream) < 0 || fcntl(stream, F_SETFD, 0) != 0)
            return;
#ifdef SYS_close_range
    syscall(SYS_close_range, 3, ~0U, 0);
#endif
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvpe(child->program ? child->program : child->arguments[0], (char **)child->arguments,
            environment);
}

// Sets the child's pid, or else its errno. vfork costs the same however large this process is.
static void spawn(struct child *child, const int files[3], char **environment)
{
    volatile int failure = 0;
    pid_t parent = getpid();
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): system calls alone, as in posix_spawn
    pid_t pid = vfork();
    if (pid == 0) {
        become(child, files, environment, parent);
        failure = errno;
        _exit(127);
    }
    // NOLINTEND(clang-analyzer-unix.Vfork)
    child->code = pid < 0 ? errno : failure;
    if (child->code == 0)
        child->pid = pid;
    else if (pid > 0)
        waitpid(pid, NULL, 0);
}

static void close_file(int *file)
{
    if (*file >= 0)
        close(*file);
    *file = -1;
}

static void start(struct arena *arena, struct watch *watch)
{
    struct child *child = watch->child;
    child->output = child->errors = (struct text){.arena = arena};
    child->end = CHILD_NOT_STARTED;
    child->pid = 0;

    int input = input_file(child->input), output[2] = {-1, -1}, errors[2] = {-1, -1};
    if (input < 0 || pipe2(output, O_CLOEXEC) != 0 || pipe2(errors, O_CLOEXEC) != 0)
        child->code = errno;
    else
        spawn(child, (int[]){input, output[1], errors[1]},
              changed_environment(arena, child->environment));
    close_file(&input);
    close_file(&output[1]);
    close_file(&errors[1]);
    watch->streams[OUTPUT] = (struct pollfd){.fd = output[0], .events = POLLIN};
    watch->streams[ERRORS] = (struct pollfd){.fd = errors[0], .events = POLLIN};
    watch->deadline = clock_seconds() + child->deadline_ms / 1e3;
    watch->running = child->pid > 0;
}

static void hand_on_lines(struct watch *watch, size_t new_from)
{
    struct child *child = watch->child;
    char *bytes = child->output.bytes, *stop = bytes + child->output.length;
    for (char *end = bytes + new_from; (end = memchr(end, '\n', stop - end)); end++) {
        *end = '\0';
        if (child->on_line)
            child->on_line(child->context, bytes + watch->lines_end);
        *end = '\n';
        watch->lines_end = end + 1 - bytes;
        if (child->deadline_per_line && !watch->signal_sent)
            watch->deadline = clock_seconds() + child->deadline_ms / 1e3;
    }
}

// Reads what is waiting, up to a pipe's worth, and tells whether there was any.
static bool read_streams(struct watch *watch)
{
    if (poll(watch->streams, STREAMS, 0) <= 0)
        return false;
    for (int stream = 0; stream < STREAMS; stream++) {
        if (!watch->streams[stream].revents)
            continue;
        char buffer[65536];
        ssize_t size = read(watch->streams[stream].fd, buffer, sizeof buffer);
        if (size <= 0) {
            close_file(&watch->streams[stream].fd);
        } else if (stream == ERRORS) {
            text_add(&watch->child->errors, buffer, size);
        } else {
            text_add(&watch->child->output, buffer, size);
            hand_on_lines(watch, watch->child->output.length - size);
        }
    }
    return true;
}

static void finish(struct watch *watch, enum child_end end, int code)
{
    // The reads are counted, since a process that it left behind may go on writing.
    for (int reads = 0; reads < 32 && read_streams(watch);)
        reads++;
    watch->child->end = end;
    watch->child->code = code;
    watch->running = false;
}

static void attend(struct watch *watch)
{
    struct child *child = watch->child;
    read_streams(watch);
    int status = 0;
    pid_t reaped = waitpid(child->pid, &status, WNOHANG);
    if (reaped != 0 && watch->signal_sent) {
        finish(watch, CHILD_TIMED_OUT, 0);
    } else if (reaped != 0 && WIFSIGNALED(status)) {
        finish(watch, CHILD_SIGNALLED, WTERMSIG(status));
    } else if (reaped != 0) {
        finish(watch, CHILD_EXITED, WEXITSTATUS(status));
    } else if (clock_seconds() >= watch->deadline && watch->signal_sent == SIGKILL) {
        finish(watch, CHILD_STUCK, 0);
    } else if (clock_seconds() >= watch->deadline) {
        bool gently = child->grace_ms && !watch->signal_sent;
        watch->signal_sent = gently ? SIGTERM : SIGKILL;
        kill(child->pid, watch->signal_sent);
        watch->deadline = clock_seconds() + (gently ? child->grace_ms / 1e3 : DYING_SECONDS);
    }
}

static void wake(int signal)
{
    (void)signal;
}

// Sleeps until a child prints or ends, or a deadline comes. Returns false if none is running.
static bool await(struct watch *watches, size_t count, const sigset_t *mask)
{
    const struct watch *first = NULL;
    for (struct watch *watch = watches; watch < watches + count; watch++) {
        if (watch->running && (!first || watch->deadline < first->deadline))
            first = watch;
        for (int stream = 0; stream < STREAMS && !watch->running; stream++)
            close_file(&watch->streams[stream].fd);
    }
    if (!first)
        return false;
    double now = clock_seconds(), nap = MIN(MAX(first->deadline - now, 0), NAP_SECONDS);
    ppoll(watches->streams, count * STREAMS, &(struct timespec){.tv_nsec = (long)(nap * 1e9)},
          mask);

    // To oversleep is to have been suspended, as by ^Z, and the children too. That is no hang.
    double overslept = clock_seconds() - now - nap;
    for (size_t i = 0; i < count && overslept > NAP_SECONDS; i++)
        watches[i].deadline += overslept + nap;
    return true;
}

void children_run(struct arena *arena, struct child *children, size_t count)
{
    // SIGCHLD is let in only while sleeping, so that no child's end goes unnoticed.
    struct sigaction waking = {.sa_handler = wake}, old_action;
    sigset_t ended, old_mask, sleeping;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ended, &old_mask);
    sigaction(SIGCHLD, &waking, &old_action);
    sleeping = old_mask;
    sigdelset(&sleeping, SIGCHLD);

    struct watch *watches = NEW_ARRAY(arena, struct watch, count);
    struct pollfd *streams = NEW_ARRAY(arena, struct pollfd, count * STREAMS);
    for (size_t i = 0; i < count; i++) {
        watches[i] = (struct watch){.child = &children[i], .streams = &streams[i * STREAMS]};
        start(arena, &watches[i]);
    }
    while (await(watches, count, &sleeping))
        for (size_t i = 0; i < count; i++)
            if (watches[i].running)
                attend(&watches[i]);

    sigaction(SIGCHLD, &old_action, NULL);
    raise(SIGCHLD); // the caller may have children of its own, whose signal was taken here
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
}

static const char *last_line(struct arena *arena, const struct text *text)
{
    const char *bytes = text_string(text), *end = bytes + text->length;
    while (end > bytes && (end[-1] == '\n' || end[-1] == '\r'))
        end--;
    const char *before = memrchr(bytes, '\n', end - bytes), *line = before ? before + 1 : bytes;
    return text_copy(arena, line, end - line);
}

const char *child_outcome(struct arena *arena, const struct child *child)
{
    double seconds = child->deadline_ms / 1e3;
    switch (child->end) {
    case CHILD_NOT_STARTED:
        return text_format(arena, "could not be started: %s", strerror(child->code));
    case CHILD_SIGNALLED:
        return text_format(arena, "died of signal %d (%s)", child->code, strsignal(child->code));
    case CHILD_TIMED_OUT:
        return text_format(arena, "gave no answer in %g s, and was killed", seconds);
    case CHILD_STUCK:
        return text_format(arena, "gave no answer in %g s, and will not die: it is process %d",
                           seconds, child->pid);
    case CHILD_EXITED:
        break;
    }
    const char *line = last_line(arena, &child->errors);
    return text_format(arena, "exited with status %d%s%s", child->code, *line ? ": " : "", line);
}

#include "os/child.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/number_list.h"
#include "os/clock.h"
#include "os/limits.h"

// Linux 5.9 brought this call, under one number on every architecture that has NVIDIA's driver.
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

enum { MOST_CPUS = 8192, STUCK_AFTER_SECONDS = 5 };
enum { SHELL_CANNOT_RUN = 126, SHELL_NOT_FOUND = 127, SHELL_SIGNALLED = 128 };

// Describing

void child_add_words(struct arena *arena, struct child *child, const char *const *words)
{
    for (; *words; words++)
        LIST_ADD(arena, &child->command, *words);
}

void child_set_variable(struct arena *arena, struct child *child, const char *name,
                        const char *value)
{
    LIST_ADD(arena, &child->variables, (struct pair){name, value});
}

// Starting

// What the new process needs, made beforehand: after vfork it must not allocate.
struct child_setup {
    pid_t parent;
    int files[CHILD_STREAMS]; // its ends of the streams; -1 where it shares ours
    char **arguments, **environment;
    cpu_set_t cpus[MOST_CPUS / CPU_SETSIZE];
    bool binds_cpus;
    struct limit_changes limits;
};

// A variable keeps its position, as under setenv.
static void change_variable(struct arena *arena, struct strings *entries, struct pair change)
{
    size_t length = strlen(change.key), kept = 0;
    const char *added = change.value ? text_format(arena, "%s=%s", change.key, change.value) : NULL;
    LIST_EACH (entry, entries)
        if (**entry != *change.key || strncmp(*entry, change.key, length) != 0 ||
            (*entry)[length] != '=') {
            entries->items[kept++] = *entry;
        } else if (added) {
            entries->items[kept++] = added;
            added = NULL;
        }
    entries->count = kept;
    if (added)
        LIST_ADD(arena, entries, added);
}

static char **changed_environment(struct arena *arena, const struct pairs *changes)
{
    struct strings entries = {0};
    for (char **entry = environ; *entry; entry++)
        LIST_ADD(arena, &entries, *entry);
    LIST_EACH (change, changes)
        change_variable(arena, &entries, *change);
    LIST_ADD(arena, &entries, NULL);
    return (char **)entries.items;
}

// False if its list names too few CPUs that this process may use.
static bool choose_cpus(struct arena *arena, const struct child *child, struct child_setup *setup)
{
    cpu_set_t allowed[COUNT_OF(setup->cpus)];
    struct number_list wanted = {0};
    if (!number_list_parse(arena, child->cpus, strlen(child->cpus), &wanted) ||
        sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return false;
    LIST_EACH (cpu, &wanted)
        if (CPU_ISSET_S(*cpu, sizeof allowed, allowed))
            CPU_SET_S(*cpu, sizeof setup->cpus, setup->cpus);
    return (uint32_t)CPU_COUNT_S(sizeof setup->cpus, setup->cpus) >= MAX(child->least_cpus, 1);
}

static void prepare_program(struct arena *arena, const struct child *child,
                            struct child_setup *setup)
{
    setup->arguments = NEW_ARRAY(arena, char *, child->command.count + 1);
    memcpy(setup->arguments, child->command.items, child->command.count * sizeof(char *));
    setup->environment = changed_environment(arena, &child->variables);
    setup->binds_cpus = child->cpus && choose_cpus(arena, child, setup);
    limits_of_child(child->limits, &setup->limits);
    struct rlimit *locks = &setup->limits.to[RLIMIT_LOCKS];
    if (child->leaves_run && getrlimit(RLIMIT_LOCKS, locks) == 0) {
        locks->rlim_cur = locks->rlim_max;
        setup->limits.changed[RLIMIT_LOCKS] = true;
    }
}

// Sets the child's end, and ours if there is one.
static bool open_stream(struct child *child, int stream, int *theirs)
{
    if (child->given[stream])
        return (*theirs = fcntl(child->given[stream], F_DUPFD_CLOEXEC, CHILD_STREAMS)) >= 0;
    if (stream == STDERR_FILENO && child->errors_to_output)
        return true;
    switch (child->streams[stream]) {
    case CHILD_STREAM_SHARED:
        break;
    case CHILD_STREAM_NULL:
        return (*theirs = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0;
    case CHILD_STREAM_PIPE: {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0)
            return false;
        *theirs = ends[stream != STDIN_FILENO];
        child->pipes[stream] = ends[stream == STDIN_FILENO];
        return fcntl(child->pipes[stream], F_SETFL, O_NONBLOCK) == 0;
    }
    case CHILD_STREAM_TEXT: {
        // A file in memory, unlike a pipe, takes input of any size at once and raises no SIGPIPE.
        ssize_t size = child->input ? (ssize_t)strlen(child->input) : 0;
        return (*theirs = memfd_create("input", MFD_CLOEXEC)) >= 0 &&
               (size == 0 || pwrite(*theirs, child->input, size, 0) == size);
    }
    }
    return true;
}

// Runs in the new process, and returns only if the program could not be loaded.
static void load_program(const struct child *child, const struct child_setup *setup)
{
    if (child->own_session)
        setsid();
    else if (child->own_group)
        setpgid(0, 0);
    if (child->terminal) {
        sigset_t all; // or SIGTTOU would stop it
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        tcsetpgrp(child->terminal, getpid());
    }
    // The parent may have died before the signal was asked for.
    if (child->parent_death_signal &&
        (prctl(PR_SET_PDEATHSIG, child->parent_death_signal) != 0 || getppid() != setup->parent))
        return;
    if (child->before_loading) {
        struct child self = *child;
        self.pid = getpid();
        child->before_loading(&self, child->context);
    }
    for (int stream = 0; stream < CHILD_STREAMS; stream++)
        if (setup->files[stream] >= 0 &&
            (dup2(setup->files[stream], stream) < 0 || fcntl(stream, F_SETFD, 0) != 0))
            return;
    if (child->errors_to_output && dup2(STDOUT_FILENO, STDERR_FILENO) < 0)
        return;
    // An older kernel has no such call. Files that a shell or a launcher passed on have low
    // numbers.
    if (!child->inherits_files && syscall(SYS_close_range, CHILD_STREAMS, ~0U, 0) != 0)
        for (int file = CHILD_STREAMS; file < FD_SETSIZE; file++)
            close(file);
    if (setup->binds_cpus)
        sched_setaffinity(0, sizeof setup->cpus, setup->cpus);
    limits_apply(&setup->limits);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    environ = setup->environment; // execvpe would search the parent's PATH
    execvp(child->program ? child->program : setup->arguments[0], setup->arguments);
}

// The two ways to start return an errno value, or 0. posix_spawn is not one, since it can neither
// ask for a parent-death signal nor bind to CPUs.

// vfork costs the same however large this process is, and returns once the program is loaded.
static int start_by_vfork(struct child *child, const struct child_setup *setup)
{
    volatile int load_error = 0;
    char **own_environment = environ;
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): system calls alone, as in posix_spawn
    pid_t pid = vfork();
    if (pid == 0) {
        load_program(child, setup);
        load_error = errno;
        _exit(SHELL_NOT_FOUND);
    }
    // NOLINTEND(clang-analyzer-unix.Vfork)
    environ = own_environment;
    if (pid < 0)
        return errno;
    child->pid = pid;
    if (load_error)
        waitpid(pid, NULL, 0);
    return load_error;
}

// A zeroed int that a forked child can write and this process read; NULL if there is no memory. It
// is never reused. A pipe or a mapping for each child would slow every later fork.
static int *new_shared_int(void)
{
    enum { BLOCK_INTS = 4096 };
    static int *next, *end;
    if (next == end) {
        int *block = mmap(NULL, BLOCK_INTS * sizeof *block, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return NULL;
        next = block;
        end = block + BLOCK_INTS;
    }
    return next++;
}

bool child_is_system_program(const char *path)
{
    path += strncmp(path, "/usr/", strlen("/usr/")) == 0 ? strlen("/usr") : 0;
    return strncmp(path, "/bin/", strlen("/bin/")) == 0;
}

static _Noreturn void load_or_exit(const struct child *child, const struct child_setup *setup)
{
    load_program(child, setup);
    *child->load_error = errno;
    _exit(SHELL_NOT_FOUND);
}

// If the file system of the system's own programs hangs, so does this process. So those are worth
// waiting for, which saves copying it, unless `before_loading` may get the child suspended.
static int start_in_background(struct child *child, const struct child_setup *setup)
{
    if (!(child->load_error = new_shared_int()))
        return errno;
    char **own_environment = environ;
    bool waits = !child->before_loading &&
                 child_is_system_program(child->program ? child->program : setup->arguments[0]);
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): as in start_by_vfork
    pid_t pid = waits ? vfork() : fork();
    if (pid == 0)
        load_or_exit(child, setup);
    // NOLINTEND(clang-analyzer-unix.Vfork)
    environ = own_environment;
    if ((child->pid = pid) < 0)
        return errno;
    // The child does this too, but may not have yet when its group is first signalled.
    if (child->own_group && !child->own_session)
        setpgid(child->pid, child->pid);
    return 0;
}

bool child_start(struct child *child, struct error *error)
{
    struct arena scratch = {0};
    struct child_setup setup = {.parent = getpid()};
    limits_raise_open_files();
    prepare_program(&scratch, child, &setup);
    int cause = 0;
    for (int stream = CHILD_STREAMS - 1; stream >= 0; stream--) {
        setup.files[stream] = child->pipes[stream] = -1;
        if (!cause && !open_stream(child, stream, &setup.files[stream]))
            cause = errno ? errno : EIO;
    }
    if (!cause)
        cause = (child->loads_in_background ? start_in_background : start_by_vfork)(child, &setup);
    for (int stream = 0; stream < CHILD_STREAMS; stream++)
        if (setup.files[stream] >= 0)
            close(setup.files[stream]);
    arena_free(&scratch);

    child->state = cause ? CHILD_NOT_STARTED : CHILD_RUNNING;
    child->code = cause;
    child->stop = (struct child_stop){0};
    if (!cause)
        return true;
    child_close_pipes(child);
    return error_fail(error, STATUS_SYSTEM, "cannot start \"%s\": %s", child->command.items[0],
                      strerror(cause));
}

// Pipes

size_t child_read(struct child *child, int stream, char *bytes, size_t room)
{
    if (child->pipes[stream] < 0)
        return 0;
    ssize_t length = read(child->pipes[stream], bytes, room);
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        child_close_pipe(child, stream);
    return MAX(length, 0);
}

size_t child_unread(const struct child *child, int stream)
{
    int waiting = 0;
    if (child->pipes[stream] >= 0)
        ioctl(child->pipes[stream], FIONREAD, &waiting);
    return waiting;
}

void child_close_pipe(struct child *child, int stream)
{
    if (child->pipes[stream] >= 0)
        close(child->pipes[stream]);
    child->pipes[stream] = -1;
}

void child_close_pipes(struct child *child)
{
    for (int stream = 0; stream < CHILD_STREAMS; stream++)
        child_close_pipe(child, stream);
}

// Signalling and stopping

void child_signal(const struct child *child, int signal)
{
    // One that starts a session may not have its group yet.
    if (child->state == CHILD_RUNNING && (!child->own_group || kill(-child->pid, signal) != 0))
        kill(child->pid, signal);
}

void child_signal_group(const struct child *child, int signal)
{
    if (child->own_group && child->state != CHILD_NOT_STARTED)
        kill(-child->pid, signal);
}

void child_stop_at(struct child *child, double when, double grace_seconds)
{
    if (child->stop.stage <= CHILD_STOP_SCHEDULED)
        child->stop = (struct child_stop){CHILD_STOP_SCHEDULED, when, grace_seconds};
}

double child_advance_stop(struct child *child)
{
    struct child_stop *stop = &child->stop;
    if (child->state != CHILD_RUNNING || stop->stage == CHILD_STOP_NONE)
        return INFINITY;
    double now = clock_seconds();
    if (now < stop->due)
        return stop->due;

    if (stop->stage == CHILD_STOP_SCHEDULED && stop->grace_seconds > 0) {
        child_signal(child, SIGTERM);
        child_signal(child, SIGCONT); // a suspended process cannot act on SIGTERM
        stop->stage = CHILD_STOP_TERM_SENT;
        stop->due = now + stop->grace_seconds;
    } else if (stop->stage < CHILD_STOP_KILL_SENT) {
        child_signal(child, SIGKILL);
        stop->stage = CHILD_STOP_KILL_SENT;
        stop->due = now + STUCK_AFTER_SECONDS;
    } else {
        stop->stage = CHILD_STOP_STUCK;
        stop->due = INFINITY;
    }
    return stop->due;
}

// Reaping

static bool reap(struct child *child, int options)
{
    if (child->state != CHILD_RUNNING)
        return true;
    // Where SIGCHLD is ignored, waitpid fails once the child has gone, and this stays 0.
    int status = 0;
    pid_t reaped;
    do
        reaped = waitpid(child->pid, &status, options);
    while (reaped < 0 && errno == EINTR);
    if (reaped == 0)
        return false;

    child->state = WIFSIGNALED(status) ? CHILD_SIGNALLED : CHILD_EXITED;
    child->code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
    if (child->load_error && *child->load_error) {
        child->state = CHILD_NOT_STARTED;
        child->code = *child->load_error;
    }
    return true;
}

bool child_reap(struct child *child)
{
    return reap(child, WNOHANG);
}

void child_wait(struct child *child)
{
    reap(child, 0);
}

void child_await_stop(struct child *child)
{
    for (useconds_t pause = 100; !child_reap(child); pause = MIN(2 * pause, 20000)) {
        child_advance_stop(child);
        if (child->stop.stage == CHILD_STOP_STUCK) {
            child->state = CHILD_SIGNALLED;
            child->code = SIGKILL;
        }
        usleep(pause);
    }
}

int child_shell_status(const struct child *child)
{
    if (child->state == CHILD_NOT_STARTED)
        return child->code == ENOENT ? SHELL_NOT_FOUND : SHELL_CANNOT_RUN;
    return child->state == CHILD_SIGNALLED ? SHELL_SIGNALLED + child->code : child->code;
}

// All of this process's children

void children_adopt_orphans(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

// False if there is no child at all.
static bool peek_at_children(siginfo_t *ended)
{
    ended->si_pid = 0;
    return waitid(P_ALL, 0, ended, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void children_list(struct arena *arena, struct child_pids *pids)
{
    siginfo_t unused;
    if (peek_at_children(&unused))
        children_read(arena, "/proc/thread-self/children", pids);
}

void children_read(struct arena *arena, const char *path, struct child_pids *pids)
{
    FILE *list = fopen(path, "re");
    if (!list)
        return;
    for (char word[16]; fscanf(list, "%15s", word) == 1;)
        LIST_ADD(arena, pids, (pid_t)strtol(word, NULL, 10));
    fclose(list);
}

pid_t children_find_ended(void)
{
    siginfo_t ended;
    return peek_at_children(&ended) ? ended.si_pid : 0;
}

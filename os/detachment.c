#include "os/detachment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/child.h"

static bool fail_to_start(struct error *error, const int ends[2])
{
    error_fail(error, STATUS_SYSTEM, "cannot start a process: %s", strerror(errno));
    close(ends[0]);
    close(ends[1]);
    return false;
}

static struct child_pids open_descriptors(struct arena *arena)
{
    struct child_pids found = {0};
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return found;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (file >= CHILD_STREAMS && file != dirfd(folder))
            LIST_ADD(arena, &found, file);
    }
    closedir(folder);
    return found;
}

static int await_detachment(pid_t pid, int news)
{
    char byte;
    ssize_t got;
    do
        got = read(news, &byte, 1);
    while (got < 0 && errno == EINTR);
    close(news);
    if (got == 1)
        return 0;
    struct child child = {.pid = pid, .state = CHILD_RUNNING};
    child_wait(&child);
    return child_shell_status(&child);
}

// nohup and a script's `&` have signals ignored, which the tasks would inherit.
static void restore_signals(void)
{
    static const int restored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGCHLD};
    for (size_t i = 0; i < COUNT_OF(restored); i++)
        signal(restored[i], SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

bool detachment_begin(struct arena *arena, struct detachment *detachment, int *status,
                      struct error *error)
{
    // They stay open for now, since the request may be in one: `dpengine run <(make-request)`.
    struct child_pids inherited = open_descriptors(arena);
    LIST_EACH (file, &inherited) {
        fcntl(*file, F_SETFD, FD_CLOEXEC);
        LIST_ADD(arena, &detachment->inherited, *file);
    }
    signal(SIGCHLD, SIG_DFL);
    int ends[2] = {-1, -1};
    pid_t parent = getpid(), pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0)
        return fail_to_start(error, ends);
    close(ends[pid ? 1 : 0]);
    *status = pid ? await_detachment(pid, ends[0]) : -1;
    if (pid)
        return true;
    detachment->caller = ends[1];
    restore_signals();
    setsid();
    // Until it has detached, Ctrl-C ends this process too.
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        raise(SIGTERM);
    return true;
}

static size_t write_some(int file, const char *bytes, size_t length)
{
    size_t done = 0;
    for (ssize_t written;
         done < length && (written = write(file, bytes + done, length - done)) > 0;)
        done += written;
    return done;
}

// Returns how many bytes are still missing with no word of it in the file.
static size_t mark_gap(int file, size_t lost, int cause)
{
    char note[200];
    size_t length =
        snprintf(note, sizeof note, "\nnote: %zu bytes of output are missing here: %s\n", lost,
                 strerror(cause));
    return write_some(file, note, length) == length ? 0 : lost;
}

static _Noreturn void copy(int output, int file)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "dpengine-log");
    // It must not pass for one of the run's processes, which carry their number in this limit.
    struct rlimit locks;
    getrlimit(RLIMIT_LOCKS, &locks);
    locks.rlim_cur = locks.rlim_max;
    setrlimit(RLIMIT_LOCKS, &locks);
    struct arena arena = {0};
    struct child_pids files = open_descriptors(&arena);
    for (int stream = 0; stream < CHILD_STREAMS; stream++)
        close(stream);
    LIST_EACH (other, &files)
        if (*other != output && *other != file)
            close(*other);

    char bytes[1 << 16];
    size_t lost = 0;
    int cause = 0;
    for (ssize_t length; (length = read(output, bytes, sizeof bytes)) > 0;) {
        lost = lost ? mark_gap(file, lost, cause) : 0;
        lost += length - (lost ? 0 : write_some(file, bytes, length));
        cause = errno;
    }
    if (lost)
        mark_gap(file, lost, cause);
    _exit(0);
}

// A file is opened afresh, so that the caller keeps its own place in it. One that is partly read is
// the caller's, as in `while read line; do ...; done < list`.
static void leave_input(void)
{
    struct stat status;
    bool is_given = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
                    lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
    int input = open(is_given ? "/proc/self/fd/0" : "/dev/null", O_RDONLY);
    if (input < 0)
        input = open("/dev/null", O_RDONLY);
    dup2(input, STDIN_FILENO);
    close(input);
}

bool detachment_finish(struct detachment *detachment, int file,
                       bool (*announce)(void *context, struct error *error), void *context,
                       struct error *error)
{
    fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
    int ends[2] = {-1, -1};
    pid_t copier = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (copier == 0)
        copy(ends[0], file);
    if (copier < 0)
        fail_to_start(error, ends);
    close(file);
    if (copier < 0)
        return false;
    setpgid(copier, copier); // a script may kill its whole group
    close(ends[0]);
    prctl(PR_SET_PDEATHSIG, 0);
    bool announced = announce(context, error);
    if (announced) {
        leave_input();
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        LIST_EACH (inherited, &detachment->inherited)
            close(*inherited);
        write_some(detachment->caller, "", 1);
        close(detachment->caller);
    }
    close(ends[1]);
    return announced;
}

bool detachment_is_copying(int file)
{
    struct flock test = {.l_type = F_RDLCK};
    return fcntl(file, F_OFD_GETLK, &test) == 0 && test.l_type != F_UNLCK;
}

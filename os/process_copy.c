#include "os/process_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "os/limits.h"
#include "os/signals.h"

static sigset_t held_by_parent;
static pid_t parent;

// A program in the background that read a password from the terminal would be suspended for ever.
static void leave_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC), nothing = open("/dev/null", O_RDONLY);
    if (terminal >= 0) {
        ioctl(terminal, TIOCNOTTY);
        close(terminal);
    }
    dup2(nothing, STDIN_FILENO);
    close(nothing);
}

bool process_copy_start(struct child *child, int *socket, struct error *error)
{
    // Of each pair, the first is this process's end.
    int ends[CHILD_STREAMS][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
    limits_raise_open_files();
    bool has_ends = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends[0]) == 0 &&
                    pipe2(ends[STDOUT_FILENO], O_CLOEXEC) == 0 &&
                    pipe2(ends[STDERR_FILENO], O_CLOEXEC) == 0;
    parent = getpid();
    pid_t pid = has_ends ? fork() : -1;
    int cause = errno;
    for (int i = 0; i < CHILD_STREAMS; i++) {
        if (pid <= 0 && ends[i][0] >= 0)
            close(ends[i][0]);
        if (pid != 0 && ends[i][1] >= 0)
            close(ends[i][1]);
    }
    if (pid < 0)
        return error_fail(error, STATUS_SYSTEM, "cannot start a process: %s", strerror(cause));

    setpgid(pid, pid);
    *socket = ends[0][pid == 0];
    *child = (struct child){.state = CHILD_RUNNING, .pid = pid, .pipes = {-1, -1, -1}};
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        if (pid) {
            child->pipes[stream] = ends[stream][0];
            fcntl(ends[stream][0], F_SETFL, O_NONBLOCK);
        } else {
            dup2(ends[stream][1], stream);
            close(ends[stream][1]);
        }
    }
    if (!pid) {
        sigprocmask(SIG_BLOCK, NULL, &held_by_parent);
        leave_terminal();
    }
    return true;
}

void process_copy_on_parent_death(int signal)
{
    prctl(PR_SET_PDEATHSIG, signal);
    if (signal && getppid() != parent) // it has died already
        raise(signal);
}

void process_copy_let_signals_through(void)
{
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, CANCEL_SIGNAL); // it would be lost
    sigprocmask(SIG_SETMASK, &held, NULL);
}

void process_copy_hold_signals(void)
{
    sigprocmask(SIG_SETMASK, &held_by_parent, NULL);
}

void process_copy_exit(void)
{
    _exit(0);
}

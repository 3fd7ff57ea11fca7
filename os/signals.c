#include "os/signals.h"

#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

static void add_unless_ignored(sigset_t *set, int signal)
{
    struct sigaction action;
    if (sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
        sigaddset(set, signal);
}

int signals_open(bool job_control, struct error *error)
{
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        add_unless_ignored(&set, passed_on[i]);
    if (job_control) {
        add_unless_ignored(&set, SIGTSTP);
        sigaddset(&set, SIGCONT);
    }
    signal(SIGCHLD, SIG_DFL); // if it is ignored, exit statuses are thrown away
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, CANCEL_SIGNAL);

    int signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals < 0)
        error_fail(error, STATUS_SYSTEM, "cannot watch for signals: %s", strerror(errno));
    else
        sigprocmask(SIG_BLOCK, &set, NULL);
    return signals;
}

void signals_die_of_interrupt(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    raise(SIGINT);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

bool signals_next(int signals, struct caught *caught)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info)
        return false;
    caught->signal = (int)info.ssi_signo;
    caught->value = info.ssi_code == SI_QUEUE ? info.ssi_int : 0;
    // A hang-up comes from the kernel too, but only to the session's leader.
    caught->from_keyboard =
        info.ssi_code == SI_KERNEL && (caught->signal == SIGINT || caught->signal == SIGQUIT);
    caught->from_parent = info.ssi_code == SI_USER && (pid_t)info.ssi_pid == getppid();
    return true;
}

int signals_poll(struct pollfd *files, size_t count, int milliseconds)
{
    sigset_t set, before;
    sigemptyset(&set);
    add_unless_ignored(&set, SIGHUP);
    add_unless_ignored(&set, SIGINT);
    add_unless_ignored(&set, SIGTERM);
    struct arena scratch = {0};
    struct pollfd *all = NEW_ARRAY(&scratch, struct pollfd, count + 1);
    int signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    memcpy(all, files, count * sizeof *files);
    all[count] = (struct pollfd){signals, .events = POLLIN};
    sigprocmask(SIG_BLOCK, signals < 0 ? NULL : &set, &before);
    poll(all, count + 1, milliseconds);
    memcpy(files, all, count * sizeof *files);
    struct caught caught = {0};
    if (all[count].revents && signals_next(signals, &caught) && caught.value)
        raise(caught.signal);
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(signals);
    arena_free(&scratch);
    return caught.signal;
}

bool signal_ends(int signal)
{
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

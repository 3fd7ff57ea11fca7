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

void signals_die_of(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    raise(signal);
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

void signals_hold_ends(struct held_signals *held)
{
    sigset_t set;
    sigemptyset(&set);
    add_unless_ignored(&set, SIGHUP);
    add_unless_ignored(&set, SIGINT);
    add_unless_ignored(&set, SIGTERM);
    held->file = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (held->file >= 0)
        sigprocmask(SIG_BLOCK, &set, &held->mask_before);
}

void signals_release_ends(struct held_signals *held)
{
    if (held->file < 0)
        return;
    sigprocmask(SIG_SETMASK, &held->mask_before, NULL);
    close(held->file);
    held->file = -1;
}

bool signal_ends(int signal)
{
    return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
}

#include "os/pseudo_terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

// The text has a number for each of these, in this order.
static const int KEYS[] = {VINTR, VQUIT, VERASE,   VKILL,   VEOF,  VSTART,
                           VSTOP, VSUSP, VREPRINT, VWERASE, VLNEXT};
static const tcflag_t INPUT_MODES[] = {ICRNL, IXON, IXANY, IUTF8};
static const tcflag_t LOCAL_MODES[] = {ISIG, ECHO, ECHOE, ECHOK, ECHOCTL, IEXTEN};

const char *terminal_modes(struct arena *arena, int terminal)
{
    struct termios modes;
    struct text text = {.arena = arena};
    if (tcgetattr(terminal, &modes) != 0)
        return "";
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        text_add_format(&text, "%d ", modes.c_cc[KEYS[i]]);
    for (size_t i = 0; i < COUNT_OF(INPUT_MODES); i++)
        text_add_format(&text, "%d ", !!(modes.c_iflag & INPUT_MODES[i]));
    for (size_t i = 0; i < COUNT_OF(LOCAL_MODES); i++)
        text_add_format(&text, "%d ", !!(modes.c_lflag & LOCAL_MODES[i]));
    return text.bytes;
}

static long next_number(const char **text)
{
    char *end;
    long number = strtol(*text, &end, 10);
    *text = end;
    return number;
}

static void read_flags(const char **text, const tcflag_t *each, size_t count, tcflag_t *flags)
{
    for (size_t i = 0; i < count; i++)
        *flags = next_number(text) ? *flags | each[i] : *flags & ~each[i];
}

static bool set_modes(int terminal, const char *text, bool raw_output)
{
    struct termios modes;
    if (tcgetattr(terminal, &modes) != 0)
        return false;
    if (*text) {
        for (size_t i = 0; i < COUNT_OF(KEYS); i++)
            modes.c_cc[KEYS[i]] = (cc_t)next_number(&text);
        read_flags(&text, INPUT_MODES, COUNT_OF(INPUT_MODES), &modes.c_iflag);
        read_flags(&text, LOCAL_MODES, COUNT_OF(LOCAL_MODES), &modes.c_lflag);
    }
    if (raw_output)
        modes.c_oflag &= ~(tcflag_t)OPOST;
    return tcsetattr(terminal, TCSANOW, &modes) == 0;
}

// sshd has made one already. Other launchers make this process the leader of a group, which must
// leave that first.
static bool lead_session(void)
{
    if (getsid(0) == getpid())
        return true;
    setpgid(0, getpgid(getppid()));
    return setsid() >= 0;
}

bool pseudo_terminal_open(struct pseudo_terminal *terminal, const char *modes, bool raw_output,
                          struct error *error)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK), slave = -1;
    if (master >= 0 && unlockpt(master) == 0 &&
        (slave = open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC)) >= 0 &&
        set_modes(slave, modes, raw_output) && lead_session() && ioctl(slave, TIOCSCTTY, 0) == 0) {
        *terminal = (struct pseudo_terminal){master, slave};
        sigset_t set; // this process will choose the foreground from the background
        sigemptyset(&set);
        sigaddset(&set, SIGTTOU);
        sigprocmask(SIG_BLOCK, &set, NULL);
        return true;
    }
    error_fail(error, STATUS_SYSTEM, "cannot make a terminal for the task: %s", strerror(errno));
    close(master);
    close(slave);
    return false;
}

void pseudo_terminal_resize(const struct pseudo_terminal *terminal, uint32_t window)
{
    ioctl(terminal->master, TIOCSWINSZ,
          &(struct winsize){.ws_row = (uint16_t)(window >> 16), .ws_col = (uint16_t)window});
}

void pseudo_terminal_close(struct pseudo_terminal *terminal)
{
    if (terminal->master) {
        close(terminal->slave);
        close(terminal->master);
    }
    *terminal = (struct pseudo_terminal){0};
}

enum terminal_news pseudo_terminal_news(const struct pseudo_terminal *terminal)
{
    siginfo_t stopped = {0};
    if (!terminal->master || waitid(P_ALL, 0, &stopped, WSTOPPED | WNOHANG) != 0 || !stopped.si_pid)
        return TERMINAL_NO_NEWS;
    if (stopped.si_status != SIGTTIN && stopped.si_status != SIGTTOU)
        return stopped.si_status == SIGTSTP ? TERMINAL_SUSPENDED : TERMINAL_NO_NEWS;
    pid_t group = getpgid(stopped.si_pid);
    if (group <= 0 || tcsetpgrp(terminal->slave, group) != 0)
        return TERMINAL_NO_NEWS;
    kill(-group, SIGCONT);
    return TERMINAL_WANTED;
}

#include "os/keyboard.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

static sigset_t set_of(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

void keyboard_open(struct keyboard *keyboard)
{
    *keyboard = (struct keyboard){.terminal = -1, .resizes = -1};
    for (int stream = STDERR_FILENO; stream >= STDIN_FILENO; stream--)
        if (isatty(stream))
            keyboard->terminal = stream;
    if (keyboard->terminal < 0)
        return;
    sigset_t resize = set_of(SIGWINCH);
    sigprocmask(SIG_BLOCK, &resize, NULL);
    keyboard->resizes = signalfd(-1, &resize, SFD_NONBLOCK | SFD_CLOEXEC);
}

void keyboard_close(struct keyboard *keyboard)
{
    keyboard_give_back(keyboard);
    if (keyboard->resizes >= 0)
        close(keyboard->resizes);
    keyboard->resizes = keyboard->terminal = -1;
}

// A terminal that does not control this process has no foreground to keep to.
static bool is_in_foreground(const struct keyboard *keyboard)
{
    pid_t group = tcgetpgrp(keyboard->terminal);
    return group < 0 || group == getpgrp();
}

bool keyboard_is_free(const struct keyboard *keyboard)
{
    struct termios modes;
    return is_in_foreground(keyboard) && tcgetattr(keyboard->terminal, &modes) == 0 &&
           (modes.c_lflag & ICANON);
}

void keyboard_take(struct keyboard *keyboard, bool raw_output)
{
    if (!is_in_foreground(keyboard)) {
        keyboard->is_raw = false; // the shell has set its own modes
        return;
    }
    if (keyboard->is_raw ||
        (!keyboard->knows_usual && tcgetattr(keyboard->terminal, &keyboard->usual) != 0))
        return;
    keyboard->knows_usual = true;
    struct termios raw = keyboard->usual;
    cfmakeraw(&raw);
    raw.c_cflag = keyboard->usual.c_cflag;
    raw.c_oflag = raw_output ? raw.c_oflag : keyboard->usual.c_oflag;
    raw.c_cc[VMIN] = 0;
    keyboard->is_raw = tcsetattr(keyboard->terminal, TCSANOW, &raw) == 0;
}

void keyboard_give_back(struct keyboard *keyboard)
{
    if (keyboard->is_raw && is_in_foreground(keyboard))
        tcsetattr(keyboard->terminal, TCSANOW, &keyboard->usual);
    keyboard->is_raw = false;
}

ssize_t keyboard_read(struct keyboard *keyboard, char *keys, size_t room)
{
    struct pollfd watched = {.fd = keyboard->terminal, .events = POLLIN};
    if (poll(&watched, 1, 0) <= 0)
        return 0;
    ssize_t length = watched.revents & POLLHUP ? 0 : read(keyboard->terminal, keys, room);
    bool has_failed = length < 0 && errno != EAGAIN && errno != EINTR;
    return has_failed || watched.revents & POLLHUP ? -1 : MAX(length, 0);
}

uint32_t keyboard_window(const struct keyboard *keyboard)
{
    struct signalfd_siginfo unused;
    (void)!read(keyboard->resizes, &unused, sizeof unused);
    struct winsize size = {0};
    ioctl(keyboard->terminal, TIOCGWINSZ, &size);
    return (uint32_t)size.ws_row << 16 | size.ws_col;
}

void keyboard_interrupt(void)
{
    kill(0, SIGINT);
}

void keyboard_suspend(bool whole_group)
{
    sigset_t suspend = set_of(SIGTSTP), before;
    kill(whole_group ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &suspend, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

#include "cli/screen.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "os/clock.h"

// The alternate screen, with no cursor and no wrapping of lines.
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

static struct {
    struct termios usual;
    volatile sig_atomic_t is_entered, reads_keys, is_spoilt;
    struct arena arena;
    const char *drawn;
} screen;

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

static void enter(void)
{
    // In the background, touching the keyboard would stop the program.
    screen.reads_keys =
        tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &screen.usual) == 0;
    struct termios keys = screen.usual;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    screen.is_entered = screen.is_spoilt = true;
    if (screen.reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    (void)!write(STDOUT_FILENO, ENTER, strlen(ENTER));
}

static void leave(void)
{
    if (!screen.is_entered)
        return;
    screen.is_entered = false;
    (void)!write(STDOUT_FILENO, LEAVE, strlen(LEAVE));
    if (screen.reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen.usual);
}

// It acts at once, since the program may be waiting for a box or a locked store. Only Ctrl-Z comes
// back from the signal's usual action.
static void leave_and_obey(int number)
{
    struct sigaction own;
    leave();
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &own);
    raise(number);
    sigaction(number, &own, NULL);
}

static void spoil(int number)
{
    (void)number;
    screen.is_spoilt = true;
}

void screen_open(void)
{
    struct sigaction action = {.sa_handler = leave_and_obey, .sa_flags = SA_NODEFER | SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        struct sigaction old;
        sigaction(ending_signals[i], NULL, &old);
        if (old.sa_handler != SIG_IGN)
            sigaction(ending_signals[i], &action, NULL);
    }
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = spoil, .sa_flags = SA_RESTART}, NULL);
    enter();
}

void screen_close(void)
{
    fflush(stdout);
    leave();
    arena_free(&screen.arena);
}

void screen_draw(const char *lines)
{
    if (!screen.is_entered)
        enter();
    const char *old = screen.is_spoilt || !screen.drawn ? "" : screen.drawn;
    bool knows_rest = *old;
    screen.is_spoilt = false;
    struct arena arena = {0};
    struct text out = {.arena = &arena};
    int row = 1;
    for (const char *line = lines; *line; row++) {
        size_t length = strcspn(line, "\n"), old_length = strcspn(old, "\n");
        if (!*old || length != old_length || memcmp(line, old, length) != 0)
            text_add_format(&out, "\033[%dH\033[K%.*s", row, (int)length, line);
        line += length + (line[length] != '\0');
        old += old_length + (old[old_length] != '\0');
    }
    if (*old || !knows_rest)
        text_add_format(&out, "\033[%dH\033[J", row);
    // One write, so that the terminal never shows half of it.
    fwrite(text_string(&out), 1, out.length, stdout);
    fflush(stdout);
    arena_free(&screen.arena);
    screen.arena = arena;
    screen.drawn = text_copy(&screen.arena, lines, strlen(lines));
}

enum screen_event screen_wait(double until)
{
    for (;;) {
        if (screen.is_spoilt || !screen.is_entered)
            return SCREEN_NEEDS_DRAWING;
        double left = until - clock_seconds();
        // A terminal that has gone shows as an error on the output.
        struct pollfd watched[] = {{screen.reads_keys ? STDIN_FILENO : -1, .events = POLLIN},
                                   {.fd = STDOUT_FILENO}};
        int ready = poll(watched, COUNT_OF(watched), left > 0 ? (int)MIN(1e3 * left + 1, 1e6) : 0);
        char key = 0;
        if (ready > 0 && (watched[1].revents || read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
            return SCREEN_QUIT;
        if (left <= 0)
            return SCREEN_TIME_UP;
    }
}

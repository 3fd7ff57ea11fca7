// The user's terminal, while it is lent to a task on another host.
#pragma once

#include <sys/types.h>
#include <termios.h>

#include "base/text.h"

struct keyboard {
    int terminal; // the first standard stream that is one, or -1
    int resizes;  // readable once its window may have changed
    bool is_raw, knows_usual;
    struct termios usual;
};

void keyboard_open(struct keyboard *keyboard);
void keyboard_close(struct keyboard *keyboard);

// Whether this process is in the foreground, and no other program has the terminal in raw mode.
bool keyboard_is_free(const struct keyboard *keyboard);
// If this process is in the foreground, every key is from now on read as it is typed, Ctrl-C too.
// With `raw_output`, line ends are written as they are.
void keyboard_take(struct keyboard *keyboard, bool raw_output);
void keyboard_give_back(struct keyboard *keyboard);
// Never waits. It returns -1 once the terminal has hung up.
ssize_t keyboard_read(struct keyboard *keyboard, char *keys, size_t room);
// Its rows, times 65,536, plus its columns.
uint32_t keyboard_window(const struct keyboard *keyboard);

// Does what Ctrl-C would have done to this process's group.
void keyboard_interrupt(void);
// Suspends this process as Ctrl-Z does, or with `whole_group` its group, and returns when it
// continues. Where no shell could continue it, that is at once.
void keyboard_suspend(bool whole_group);

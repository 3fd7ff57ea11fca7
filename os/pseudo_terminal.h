// A terminal for a task, which stands for one on another host.
#pragma once

#include "base/error.h"

// All zeros is one that is not open.
struct pseudo_terminal {
    int master; // never blocks
    int slave;
};

// A terminal's special keys and modes, as text that means the same on every architecture.
const char *terminal_modes(struct arena *arena, int terminal);

// This process becomes the leader of a session that the terminal controls, and so stands to its
// children as a shell does. Empty `modes` are the usual ones. With `raw_output`, line ends are left
// as they are written.
bool pseudo_terminal_open(struct pseudo_terminal *terminal, const char *modes, bool raw_output,
                          struct error *error);
// `window` is as keyboard_window gives it.
void pseudo_terminal_resize(const struct pseudo_terminal *terminal, uint32_t window);
// It hangs up, so this process gets SIGHUP.
void pseudo_terminal_close(struct pseudo_terminal *terminal);

enum terminal_news {
    TERMINAL_NO_NEWS,
    TERMINAL_WANTED,    // a child in the background has used it, and now goes on in the foreground
    TERMINAL_SUSPENDED, // a child has been stopped as by Ctrl-Z
};

enum terminal_news pseudo_terminal_news(const struct pseudo_terminal *terminal);

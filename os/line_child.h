// A child that stays, and prints a line each time that it is sent one. Nothing here waits for it,
// and memory stays flat however long it lives. All zeros is one that has not been started.
#pragma once

#include <poll.h>

#include "os/child.h"

enum { LINE_CHILD_STREAMS = 2, LINE_CHILD_ERRORS_KEPT = 2048 };

struct line_child {
    struct child child;
    bool is_open;
    struct arena arena;
    struct text output;                      // what has not yet been given out
    char errors[LINE_CHILD_ERRORS_KEPT + 1]; // the end of its standard error
};

// `child` has its command, and any program and variables. It is killed if this process dies.
bool line_child_start(struct line_child *lines, struct child child, struct error *error);
// Sends it an empty line.
void line_child_prompt(struct line_child *lines);
// What to poll before line_child_read.
void line_child_watch(const struct line_child *lines, struct pollfd watched[LINE_CHILD_STREAMS]);
// The next whole line without its end, or NULL if none has come. At the end of its output, or at a
// line of many megabytes, the child stops being open.
const char *line_child_read(struct line_child *lines, struct arena *arena);
bool line_child_is_open(const struct line_child *lines);
// Kills it.
void line_child_stop(struct line_child *lines);
// Reaps it if it can, and tells whether it may be started again.
bool line_child_is_gone(struct line_child *lines);

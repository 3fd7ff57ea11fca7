// Running other programs under a deadline, and collecting what they print.
#pragma once

#include "base/error.h"

// The running program, even if its file has since been replaced. Of no use on another host.
#define THIS_PROGRAM "/proc/self/exe"

enum child_end {
    CHILD_NOT_STARTED, // `code` is an errno value
    CHILD_EXITED,      // `code` is its exit status
    CHILD_SIGNALLED,   // `code` is the signal
    CHILD_TIMED_OUT,   // killed at its deadline
    CHILD_STUCK,       // the same, but it would not die
};

struct child {
    const char *const *arguments; // ends with NULL
    const char *program;          // NULL: arguments[0], found through PATH
    struct strings environment;   // changes to ours: "NAME=VALUE" sets, and "NAME" removes
    const char *input;            // all of its standard input; may be NULL
    uint32_t deadline_ms;
    bool deadline_per_line; // each line of output starts the deadline afresh
    uint32_t grace_ms;      // if set, SIGTERM comes this long before SIGKILL
    // If set, it is given each line of output as it arrives, without the line's end.
    void (*on_line)(void *context, const char *line);
    void *context;

    // The outcome.
    enum child_end end;
    int code, pid;
    struct text output, errors;
};

// Runs them side by side, and returns when each has ended or been given up on. A child is killed
// if this process dies, and inherits no file but its three streams.
void children_run(struct arena *arena, struct child *children, size_t count);

static inline bool child_succeeded(const struct child *child)
{
    return child->end == CHILD_EXITED && child->code == 0;
}

// How it ended, to follow its name: "exited with status 1: " and the last line of its errors.
const char *child_outcome(struct arena *arena, const struct child *child);

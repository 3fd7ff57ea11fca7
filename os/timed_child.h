// Running programs under a deadline, and collecting what they print.
#pragma once

#include "os/child.h"

struct timed_child {
    // Give its command, and any program, variables and input. It is killed if this process dies.
    struct child child;
    uint32_t deadline_ms;
    bool deadline_per_line; // each line of output starts the deadline afresh
    uint32_t grace_ms;      // if set, SIGTERM comes this long before SIGKILL
    // If set, it is given each line of output as it arrives, without the line's end.
    void (*on_line)(void *context, const char *line);
    void *context;

    struct text output, errors;
};

// Runs them side by side, and returns when each has ended or is stuck.
void timed_children_run(struct arena *arena, struct timed_child *children, size_t count);

// Whether it was still running at its deadline. If so, its state and code mean nothing.
bool timed_child_timed_out(const struct timed_child *timed);
bool timed_child_succeeded(const struct timed_child *timed);
// How it ended, to follow its name: "exited with status 1: " and the last line of its errors.
const char *timed_child_outcome(struct arena *arena, const struct timed_child *timed);

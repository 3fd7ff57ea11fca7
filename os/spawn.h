// Starting a program that, unlike those of os/child.h, runs for as long as it likes and may
// outlive this process.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

enum stream { STREAM_SHARED, STREAM_EMPTY, STREAM_PIPE };

struct spawn {
    struct strings command; // its first word is looked up in the new PATH
    struct pairs variables; // changes to this process's own; a NULL value removes one
    const char *cpus;       // it is bound to those of them that it may use, if any; may be NULL
    enum stream streams[3];
    bool own_group;
    bool tied; // it gets SIGTERM if this process dies

    // The outcome.
    pid_t pid;
    int pipes[3]; // this side of each, which never blocks; else -1
};

// If the command cannot be run, the child says so and exits 126 or 127, as under a shell.
bool spawn_start(struct spawn *spawn, struct error *error);

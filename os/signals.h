// The signals that a run passes on to its tasks, as something to poll.
#pragma once

#include <signal.h>

#include "base/error.h"

// Holds those signals, SIGCHLD and CANCEL_SIGNAL back from now on, and gives the descriptor that
// they arrive on, or -1. One that is being ignored, as under nohup, stays ignored. Without
// `job_control`, Ctrl-Z stops this process as usual.
int signals_open(bool job_control, struct error *error);
// Ends this process as that signal would have, had it not been held.
void signals_die_of(int signal);

// How `cancel` reaches a run. A process that does not watch for it ignores it.
#define CANCEL_SIGNAL SIGURG

struct caught {
    int signal;
    int value;          // that it was queued with; otherwise 0
    bool from_keyboard; // so it went to the terminal's whole foreground group
    bool from_parent;   // as Slurm's are, in a batch script or a step
};

// False if none is waiting.
bool signals_next(int signals, struct caught *caught);
// Whether it asks a program to end.
bool signal_ends(int signal);

struct held_signals {
    int file; // for signals_next; -1 while none are held
    sigset_t mask_before;
};

// Until they are released, SIGHUP, SIGINT and SIGTERM wait to be read instead of ending the
// process.
void signals_hold_ends(struct held_signals *held);
void signals_release_ends(struct held_signals *held);

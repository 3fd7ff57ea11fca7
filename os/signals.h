// The signals that a run passes on to its tasks, as something to poll.
#pragma once

#include <poll.h>
#include <signal.h>

#include "base/error.h"

// Holds those signals, SIGCHLD and CANCEL_SIGNAL back from now on, and gives the descriptor that
// they arrive on, or -1. One that is being ignored, as under nohup, stays ignored. Without
// `job_control`, Ctrl-Z stops this process as usual.
int signals_open(bool job_control, struct error *error);
// Ends this process as Ctrl-C would have.
void signals_die_of_interrupt(void);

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
// As poll(), but it also returns for a signal that would have ended this process, and gives that;
// otherwise 0. One that was queued with a value ends the process all the same.
int signals_poll(struct pollfd *files, size_t count, int milliseconds);
// Whether it asks a program to end.
bool signal_ends(int signal);

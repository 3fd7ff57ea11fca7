// A copy of this process, which does some of its work without loading the program again.
#pragma once

#include "os/child.h"

// Returns in both processes; in the copy, `child->pid` is 0. Each gets its end of a socket whose
// messages arrive whole.
//
// The copy leads a process group, has no terminal and reads no input. Its output and errors go to
// `child->pipes`. No store may be open.
bool process_copy_start(struct child *child, int *socket, struct error *error);
// For the copy: what it gets if its parent dies, or 0 for nothing.
void process_copy_on_parent_death(int signal);
// The copy starts with the signals held back that its parent had. The first of these lets them end
// or suspend it as usual, and the second holds them back again.
void process_copy_let_signals_through(void);
void process_copy_hold_signals(void);
// Ends the copy, and leaves alone what it shares with its parent.
_Noreturn void process_copy_exit(void);

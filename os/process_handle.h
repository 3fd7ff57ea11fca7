// A process that is no child of this one. Its pid may become another's, but the handle never does.
//
// Open it first, then make sure that the pid is the process that was meant, and then use it.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct process_handle {
    pid_t pid;
    int file; // readable once the process has ended; -1 before Linux 5.3, which has only the pid
};

struct process_handle process_handle_open(pid_t pid);
void process_handle_close(struct process_handle handle);
// Unless `value` is 0, the signal is queued with it.
void process_handle_signal(struct process_handle handle, int signal, int value);

struct process_facts {
    bool is_own;     // its real user is this process's
    pid_t inner_pid; // in its own PID namespace; 0 if it has gone
};

struct process_facts process_facts_of(pid_t pid);

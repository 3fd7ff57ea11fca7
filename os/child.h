// The one way to start, signal, stop and reap another process.
//
//     struct child child = {.streams[STDOUT_FILENO] = CHILD_STREAM_PIPE};
//     CHILD_ADD_WORDS(arena, &child, "squeue", "--noheader");
//     child_set_variable(arena, &child, "SQUEUE_FORMAT", NULL);
//     if (!child_start(&child, error))
//         return false;
//     ... poll child.pipes, and call child_read and child_reap
//
// To run a program under a deadline and collect its output, use os/timed_child.h.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// The running program, even if its file has since been replaced. Of no use on another host.
#define THIS_PROGRAM "/proc/self/exe"

enum { CHILD_STREAMS = 3 };

enum child_stream {
    CHILD_STREAM_SHARED, // this process's own
    CHILD_STREAM_NULL,   // /dev/null
    CHILD_STREAM_PIPE,
    CHILD_STREAM_TEXT, // for standard input: the text in `input`
};

enum child_state {
    CHILD_NOT_STARTED, // `code` is an errno value
    CHILD_RUNNING,     // or it has ended, and is not yet reaped
    CHILD_EXITED,      // `code` is its exit status
    CHILD_SIGNALLED,   // `code` is the signal
};

// How far the stop sequence has come.
enum child_stop_stage {
    CHILD_STOP_NONE,
    CHILD_STOP_SCHEDULED,
    CHILD_STOP_TERM_SENT,
    CHILD_STOP_KILL_SENT,
    CHILD_STOP_STUCK, // it has outlived SIGKILL by seconds, as a process does inside a hung driver
};

struct child_stop {
    enum child_stop_stage stage;
    double due; // the clock_seconds() of the next stage
    double grace_seconds;
};

// A child starts with no signal blocked. One that is not started by child_start, such as an orphan,
// is `(struct child){.pid = pid, .state = CHILD_RUNNING}`, and has no pipes to read or close.
struct child {
    struct strings command;
    const char *program; // NULL: the command's first word, looked up in the child's own PATH
    // Changes to this process's environment, applied in order. A NULL value removes a variable.
    struct pairs variables;
    enum child_stream streams[CHILD_STREAMS];
    const char *input;        // NULL is empty
    int given[CHILD_STREAMS]; // where not 0, the descriptor that the child gets as that stream
                              // instead
    bool errors_to_output;    // its standard error is its standard output
    // Such as "0-3,8". It is bound to those of them that this process may use, if there are any,
    // and at least `least_cpus`.
    const char *cpus;
    uint32_t least_cpus;
    const char *limits;  // from limits_text; NULL for the user's on this host
    bool own_group;      // it leads a process group, and signals go to all of that
    bool own_session;    // it has no terminal that it could ask a question on
    int terminal;        // if not 0, this process's terminal, whose foreground its group becomes
    bool leaves_run;     // it does not carry the run's number: see workflow/holds/run_identity.h
    bool inherits_files; // all that are not close-on-exec; otherwise just its three streams
    int parent_death_signal; // what it gets if this process dies; 0 for nothing
    // child_start does not wait for the program to be loaded, so that a hung file system blocks the
    // child alone. If it cannot be loaded, the child is reaped as CHILD_NOT_STARTED.
    bool loads_in_background;
    // With loads_in_background: the new process calls it on a copy of this, before the program is
    // loaded. It must not allocate.
    void (*before_loading)(const struct child *child, void *context);
    void *context;

    // Set by the functions below.
    enum child_state state;
    int code;
    pid_t pid;                // kept after it has ended
    int pipes[CHILD_STREAMS]; // this side of each, which never blocks; -1 if none, or closed
    struct child_stop stop;
    int *load_error; // private
};

// Appends to the command, up to the first word that is NULL.
#define CHILD_ADD_WORDS(arena, child, ...) \
    child_add_words(arena, child, (const char *const[]){__VA_ARGS__, NULL})
void child_add_words(struct arena *arena, struct child *child, const char *const *words);
// A NULL value removes the variable.
void child_set_variable(struct arena *arena, struct child *child, const char *name,
                        const char *value);

// Whether the path is in /bin or /usr/bin.
bool child_is_system_program(const char *path);
// If it fails, the child is CHILD_NOT_STARTED and has no pipes.
bool child_start(struct child *child, struct error *error);

// Reads what is waiting in a pipe, and returns how much. Closes the pipe at its end.
size_t child_read(struct child *child, int stream, char *bytes, size_t room);
// The bytes waiting in a pipe. After a child has ended, read only these: a process that it left
// behind may write for ever.
size_t child_unread(const struct child *child, int stream);
void child_close_pipe(struct child *child, int stream);
void child_close_pipes(struct child *child);

// Does nothing unless it is running.
void child_signal(const struct child *child, int signal);
// Signals what is left of its own group. Call it straight after reaping, before the id is reused.
void child_signal_group(const struct child *child, int signal);

// Schedules the stop sequence: SIGTERM at the clock_seconds() `when`, and SIGKILL `grace_seconds`
// later. With no grace there is only SIGKILL. It can be rescheduled until a signal has been sent.
void child_stop_at(struct child *child, double when, double grace_seconds);
// Takes the step of the stop sequence that is due, if any. Returns when to call again, or INFINITY.
double child_advance_stop(struct child *child);

// Sets `state` and `code` if it has ended, and tells whether it has. Its pipes stay open.
bool child_reap(struct child *child);
// The same, but waits for it to end.
void child_wait(struct child *child);
// Waits for it to end, taking the steps of a stop sequence that is scheduled. One that outlives
// SIGKILL is left behind, and counts as killed.
void child_await_stop(struct child *child);
// As a shell gives it: 128 plus a signal, 127 for a program not found, 126 for one not runnable.
int child_shell_status(const struct child *child);

struct child_pids {
    LIST_FIELDS(pid_t);
};

// From now on, a descendant whose parent dies becomes a child of this process.
void children_adopt_orphans(void);
// Appends every child of this process, however it was started.
void children_list(struct arena *arena, struct child_pids *pids);
// The same from such a list in /proc, of any thread.
void children_read(struct arena *arena, const char *path, struct child_pids *pids);
// Any child that has ended and is not yet reaped, or 0.
pid_t children_find_ended(void);

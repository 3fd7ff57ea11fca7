// The processes of a run on this machine: its tasks, and whatever they leave behind.
#pragma once

#include <poll.h>

#include "os/signals.h"
#include "workflow/run/listener.h"
#include "workflow/run/task_setup.h"

// These values travel between agents and their leader.
enum task_event_kind {
    TASK_EXITED,       // by itself, or by another's signal
    TASK_WAS_STOPPED,  // it exited after the supervisor had signalled it to
    TASK_IS_SUSPENDED, // as found when it was to be stopped; see enum process_condition
    TASK_IS_STUCK,     // likewise
    TASK_IS_GONE,      // answers supervisor_stop: it has exited, and so has all that it started
};

struct task_event {
    enum task_event_kind kind;
    int status; // of an exit, as a shell gives it: 128 plus the signal, if one ended the task
};

// What a run hears of its tasks, wherever they are.
struct task_listener {
    void *context;
    // The bytes may start and stop anywhere in a line.
    void (*on_output)(void *context, uint32_t task, enum task_stream stream, const char *bytes,
                      size_t length);
    void (*on_event)(void *context, uint32_t task, struct task_event event);
    void (*on_notice)(void *context, const char *notice);
};

// From SIGTERM to SIGKILL.
enum { STOP_GRACE_SECONDS = 10 };

struct supervisor;

// An `attached` supervisor has one task, which shares this process's streams, terminal and process
// group. Otherwise each task has a process group of its own, and its output goes to the listener.
// `machine` is for task_setup.
struct supervisor *supervisor_new(struct arena *arena, const struct machine *machine, bool attached,
                                  struct task_listener listener);
// From now on its tasks are killed if this process dies, and suspended while the clock_seconds()
// `until` is past. Call it again to move that time.
bool supervisor_guard(struct supervisor *supervisor, double until, struct error *error);
// For the tasks that are started from now on.
void supervisor_set_machine(struct supervisor *supervisor, const struct machine *machine);
void supervisor_close(struct supervisor *supervisor);
// A command that cannot be run is a task that exits 126 or 127, not a failure.
bool supervisor_start(struct supervisor *supervisor, const struct task_order *order,
                      struct error *error);
// SIGTERM, and SIGKILL if it is still there after a while. A task that has just been passed a
// signal to end gets time to act on that first. What the task has left behind is stopped too, even
// if the task has ended. Once it is gone, its number may be started again.
void supervisor_stop(struct supervisor *supervisor, uint32_t number);
// With `at_once`, there is only SIGKILL.
void supervisor_stop_all(struct supervisor *supervisor, bool at_once);
// Takes every signal that was caught, SIGCHLD included.
void supervisor_signal(struct supervisor *supervisor, struct caught caught);
// Takes a signal that the run's leader caught. If Slurm sent that, it may have sent one here too.
void supervisor_relay_signal(struct supervisor *supervisor, int signal, bool from_slurm);
// While paused, output stays in the tasks' pipes, unless they end.
void supervisor_pause(struct supervisor *supervisor, bool paused);

// supervisor_wait also returns for these, which the caller keeps and may change. It sets no
// `revents`.
void supervisor_watch_too(struct supervisor *supervisor, const struct pollfd *files, size_t count);
// Relays output, and returns after `seconds` at the latest, or when one of the two descriptors is
// readable. Either may be -1. Tells whether `other` is.
bool supervisor_wait(struct supervisor *supervisor, int signals, int other, double seconds);
// Whether every process has gone, and all their output is relayed.
bool supervisor_is_gone(const struct supervisor *supervisor);

// What a run does about its tasks' output and exits, wherever the tasks are: it notices failures
// and hangs, stops the tasks that should stop, and keeps what was seen of them.
#pragma once

#include "workflow/run/evidence.h"
#include "workflow/run/route.h"
#include "workflow/run/task_output.h"

// Exit statuses. The first three are as under timeout(1).
enum { RUN_HUNG = 124, RUN_OUT_OF_TIME = 124, RUN_FAILED = 125, RUN_CANCELLED = 128 + SIGTERM };

struct run_result {
    int status;               // of the first replica that failed for good, or 0
    const char *first_failed; // the name of its first task to fail, or NULL
    bool is_out_of_time;
};

enum replica_state {
    REPLICA_RUNNING,
    REPLICA_FAILING, // it is about to be stopped, but its other tasks may yet show the cause
    REPLICA_STOPPING,
    REPLICA_DOWN, // it has failed and is gone; it stays so until it is started or given up
    REPLICA_OVER,
};

// The tasks that fail and restart together: one replica of a job, and that of each other job that
// has as many replicas.
struct watched_replica {
    LIST(uint32_t) tasks;
    struct task_record *records; // one for each of those
    enum replica_state state;
    bool is_service; // all of it is
    bool has_hung;
    const char *interruption; // why an agent of its tasks has gone; NULL if none has
    uint32_t unkillable;      // a task that has outlived SIGKILL, or NO_TASK
    uint64_t failed_as;       // orders the run's failures
    uint32_t running, not_gone;
    // On the monitor's own clock, which stands still while tasks cannot be heard.
    double started_at, progress_at, failed_at, due_at;
};

struct watched_replicas {
    LIST_FIELDS(struct watched_replica);
};

// What has become of a host's agent.
enum interruption {
    INTERRUPTION_SIGNALLED, // its tasks get as long as the sender allows, as at a preemption
    INTERRUPTION_LEAVING,   // it is stopping its tasks
    INTERRUPTION_GONE,      // it will tell no more of them
};

struct run_monitor;

// The route need not be open yet. `*tasks` may change between starts, in their devices only.
struct run_monitor *run_monitor_new(struct run_console *console, const struct tasks *tasks,
                                    const struct route *route, const struct run_rules *rules,
                                    const regex_t *progress);
struct task_listener run_monitor_listener(struct run_monitor *monitor);
const struct watched_replicas *run_monitor_replicas(const struct run_monitor *monitor);
const char *run_monitor_last_lines(const struct run_monitor *monitor, uint32_t task);
// Of a replica that is down, as far as its tasks show.
struct run_result run_monitor_result_of(const struct run_monitor *monitor,
                                        const struct watched_replica *replica);
bool run_monitor_has_begun(const struct run_monitor *monitor);
// How many replicas are in a state.
size_t run_monitor_count(const struct run_monitor *monitor, enum replica_state state);
// Stops the run if it is cancelled or out of time. run_monitor_advance does this too.
void run_monitor_cut_off_if_due(struct run_monitor *monitor);
// Whether the run is being brought to its end, so that nothing should start again.
bool run_monitor_is_ending(const struct run_monitor *monitor);

// The marked tasks, which are whole replicas, are about to be started. NULL marks all.
void run_monitor_begin(struct run_monitor *monitor, const bool *tasks, uint32_t attempt);
// Does what time has made due. Call it at least twice a second.
void run_monitor_advance(struct run_monitor *monitor, bool output_is_paused);
// Once its tasks end, they have failed.
void run_monitor_interrupt(struct run_monitor *monitor, uint32_t host, const char *why,
                           enum interruption interruption);
// A replica that is down stays so. The first to have failed gives the run its result.
void run_monitor_give_up(struct run_monitor *monitor, size_t replica, struct run_result result);
// Stops every task. Unless `status` is 0, what ended tasks have left is stopped too, and if any was
// running the run has failed with that status.
void run_monitor_stop_all(struct run_monitor *monitor, int status);
// The run ends as a program does whose pipe has closed. Its tasks are stopped, since Python's would
// ignore SIGPIPE. Only the first call counts.
void run_monitor_end_for_lack_of_reader(struct run_monitor *monitor);
// Writes what is left of unfinished lines.
struct run_result run_monitor_finish(struct run_monitor *monitor);

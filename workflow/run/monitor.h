// What a run does about its tasks' output and exits, wherever the tasks are: it labels the lines,
// stops the tasks that should stop, and keeps the run's exit status.
#pragma once

#include "report/tasks.h"
#include "workflow/context.h"
#include "workflow/run/listener.h"
#include "workflow/run/supervisor.h"

// The exit status of a run's own failures.
enum { RUN_FAILED = 125 };

// How the monitor reaches the tasks.
struct task_control {
    void *context;
    void (*stop)(void *context, uint32_t task);
    void (*signal_all)(void *context, int signal);
};

struct run_result {
    int status;               // of the first task to fail, or 0
    const char *first_failed; // that task's name, or NULL
};

struct run_monitor;

struct run_monitor *run_monitor_new(const struct context *context,
                                    const struct run_listener *listener, const struct tasks *tasks,
                                    struct task_control control);
struct task_listener run_monitor_listener(struct run_monitor *monitor);
// Whether any task has yet to exit.
bool run_monitor_is_waiting(const struct run_monitor *monitor);
// Some tasks can no longer be heard from, so the run fails, and the others are stopped. Does
// nothing if every task has ended or is stopping.
void run_monitor_abandon(struct run_monitor *monitor, const char *launcher);
// Writes what is left of unfinished lines.
struct run_result run_monitor_finish(struct run_monitor *monitor);

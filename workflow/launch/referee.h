// What a run does about its tasks' output and exits, wherever the tasks are: it labels the lines,
// stops the tasks that should stop, and keeps the run's exit status.
#pragma once

#include "report/tasks.h"
#include "workflow/context.h"
#include "workflow/launch/crew.h"

// The exit status of a run's own failures.
enum { RUN_FAILED = 125 };

// How the referee reaches the tasks.
struct task_control {
    void *context;
    void (*stop)(void *context, uint32_t task);
    void (*signal_all)(void *context, int signal);
};

struct run_result {
    int status;               // of the first task to fail, or 0
    const char *first_failed; // that task's name, or NULL
};

struct referee;

struct referee *referee_new(const struct context *context, const struct tasks *tasks,
                            struct task_control control);
struct task_listener referee_listener(struct referee *referee);
// Whether any task has yet to exit.
bool referee_is_waiting(const struct referee *referee);
// Some tasks can no longer be heard from, so the run fails, and the others are stopped. Does
// nothing if every task has ended or is stopping.
void referee_abandon(struct referee *referee, const char *launcher);
// Writes what is left of unfinished lines.
struct run_result referee_finish(struct referee *referee);

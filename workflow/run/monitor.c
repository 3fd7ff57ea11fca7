#include "workflow/run/monitor.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_LINE = 1 << 16 };

enum task_state { RUNNING, STOPPING, ENDED };

struct watched_task {
    enum task_state state;
    struct text lines[2]; // unfinished, of its output and its errors
};

struct run_monitor {
    const struct context *context;
    const struct run_listener *listener;
    const struct tasks *tasks;
    struct task_control control;
    struct watched_task *watched;
    uint32_t running, working; // tasks that have not ended: all, and those that are no service
    struct run_result result;
    struct text out;
    bool broken[2];
};

struct run_monitor *run_monitor_new(const struct context *context,
                                    const struct run_listener *listener, const struct tasks *tasks,
                                    struct task_control control)
{
    struct arena *arena = context->arena;
    struct run_monitor *monitor = NEW(arena, struct run_monitor);
    *monitor = (struct run_monitor){context,
                                    listener,
                                    tasks,
                                    control,
                                    NEW_ARRAY(arena, struct watched_task, tasks->count),
                                    .running = tasks->count,
                                    .out.arena = arena};
    for (uint32_t i = 0; i < tasks->count; i++) {
        monitor->watched[i].lines[0].arena = monitor->watched[i].lines[1].arena = arena;
        monitor->working += !task_job(tasks, &tasks->items[i])->service;
    }
    return monitor;
}

// Tasks are not stopped for want of somewhere to write, except as they would be in a pipeline.
static void write_out(struct run_monitor *monitor, int which)
{
    const struct text *out = &monitor->out;
    bool lost = out->length &&
                !monitor->listener->on_output(STDOUT_FILENO + which, out->bytes, out->length);
    if (lost && !monitor->broken[which] && errno == EPIPE)
        monitor->control.signal_all(monitor->control.context, SIGPIPE);
    else if (lost && !monitor->broken[which])
        context_notice(monitor->context, "tasks' output is being lost: %s", strerror(errno));
    monitor->broken[which] |= lost;
    monitor->out.length = 0;
}

// "[trainer:3] ", or "[trainer.1:3] " for replica 1 of several.
static void add_line(struct run_monitor *monitor, uint32_t number, struct text *line)
{
    const struct task *task = &monitor->tasks->items[number];
    const struct job *job = task_job(monitor->tasks, task);
    struct text *out = &monitor->out;
    text_add_string(out, "[");
    text_add_string(out, job->name);
    if (job->replicas > 1) {
        text_add_string(out, ".");
        text_add_number(out, task->replica);
    }
    text_add_string(out, ":");
    text_add_number(out, task->index);
    text_add_string(out, "] ");
    text_add(out, line->bytes, line->length);
    char last = line->bytes[line->length - 1];
    if (last != '\n' && last != '\r')
        text_add_string(out, "\n");
    line->length = 0;
}

// A lone carriage return ends a line too, so that progress bars move.
static bool ends_line(const char *at, const char *end)
{
    return *at == '\n' || (*at == '\r' && at + 1 < end && at[1] != '\n');
}

static void on_output(void *context, uint32_t number, int stream, const char *bytes, size_t length)
{
    struct run_monitor *monitor = context;
    int which = stream - STDOUT_FILENO;
    struct text *line = &monitor->watched[number].lines[which];
    if (monitor->tasks->count == 1) {
        text_add(&monitor->out, bytes, length);
        length = 0;
    }
    for (const char *at = bytes, *end = bytes + length; at < end; at++) {
        bool whole = ends_line(at, end);
        if (!whole && at + 1 < end)
            continue;
        text_add(line, bytes, at + 1 - bytes);
        bytes = at + 1;
        if (whole || line->length >= LONGEST_LINE)
            add_line(monitor, number, line);
    }
    write_out(monitor, which);
}

static void finish_lines(struct run_monitor *monitor, uint32_t number)
{
    for (int which = 0; which < 2; which++) {
        struct text *line = &monitor->watched[number].lines[which];
        if (line->length)
            add_line(monitor, number, line);
        write_out(monitor, which);
    }
}

static bool stop(struct run_monitor *monitor, uint32_t number)
{
    if (monitor->watched[number].state != RUNNING)
        return false;
    monitor->watched[number].state = STOPPING;
    monitor->control.stop(monitor->control.context, number);
    return true;
}

static void stop_replica(struct run_monitor *monitor, const struct task *failed, int status)
{
    const struct tasks *tasks = monitor->tasks;
    struct arena *arena = monitor->context->arena;
    uint32_t stopped = 0;
    for (uint32_t job = 0; job < tasks->request->jobs.count; job++) {
        const struct task *world = tasks_world(tasks, job, failed->replica);
        for (uint32_t i = 0; world && i < task_job(tasks, world)->tasks; i++)
            stopped += stop(monitor, task_number(tasks, world) + i);
    }
    context_notice(
        monitor->context, "%s failed on %s with status %d%s", task_name(arena, tasks, failed),
        task_host(tasks, failed), status,
        stopped ? text_format(arena, "; stopping %u other task%s", stopped, text_plural(stopped))
                : "");
}

static void on_task_exit(void *context, uint32_t number, int status)
{
    struct run_monitor *monitor = context;
    const struct task *task = &monitor->tasks->items[number];
    enum task_state state = monitor->watched[number].state;
    if (state == ENDED)
        return;
    monitor->watched[number].state = ENDED;
    monitor->running--;
    finish_lines(monitor, number);

    if (status && state == RUNNING) {
        if (!monitor->result.status)
            monitor->result = (struct run_result){
                status, task_name(monitor->context->arena, monitor->tasks, task)};
        if (monitor->tasks->count > 1)
            stop_replica(monitor, task, status);
    }
    if (!task_job(monitor->tasks, task)->service && --monitor->working == 0)
        for (uint32_t service = 0; service < monitor->tasks->count; service++)
            stop(monitor, service);
}

static void on_notice(void *context, const char *notice)
{
    const struct run_monitor *monitor = context;
    context_notice(monitor->context, "%s", notice);
}

struct task_listener run_monitor_listener(struct run_monitor *monitor)
{
    return (struct task_listener){monitor, on_output, on_task_exit, on_notice};
}

bool run_monitor_is_waiting(const struct run_monitor *monitor)
{
    return monitor->running > 0;
}

void run_monitor_abandon(struct run_monitor *monitor, const char *launcher)
{
    uint32_t lost = 0;
    for (uint32_t number = 0; number < monitor->tasks->count; number++)
        lost += stop(monitor, number);
    if (!lost)
        return;
    context_notice(monitor->context, "%s ended with %u task%s still running", launcher, lost,
                   text_plural(lost));
    if (!monitor->result.status)
        monitor->result.status = RUN_FAILED;
}

struct run_result run_monitor_finish(struct run_monitor *monitor)
{
    for (uint32_t number = 0; number < monitor->tasks->count; number++)
        finish_lines(monitor, number);
    return monitor->result;
}

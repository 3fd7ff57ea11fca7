#include "workflow/launch/referee.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_LINE = 1 << 16 };

enum state { RUNNING, STOPPING, ENDED };

struct watched_task {
    enum state state;
    struct text lines[2]; // unfinished, of its output and its errors
};

struct referee {
    const struct context *context;
    const struct tasks *tasks;
    struct task_control control;
    struct watched_task *watched;
    uint32_t running, working; // tasks that have not ended: all, and those that are no service
    struct run_result result;
    struct text out;
    bool broken[2];
};

struct referee *referee_new(const struct context *context, const struct tasks *tasks,
                            struct task_control control)
{
    struct arena *arena = context->arena;
    struct referee *referee = NEW(arena, struct referee);
    *referee = (struct referee){context,
                                tasks,
                                control,
                                NEW_ARRAY(arena, struct watched_task, tasks->count),
                                .running = tasks->count,
                                .out.arena = arena};
    for (uint32_t i = 0; i < tasks->count; i++) {
        referee->watched[i].lines[0].arena = referee->watched[i].lines[1].arena = arena;
        referee->working += !task_job(tasks, &tasks->items[i])->service;
    }
    return referee;
}

// Tasks are not stopped for want of somewhere to write, except as they would be in a pipeline.
static void write_out(struct referee *referee, int which)
{
    int stream = STDOUT_FILENO + which;
    for (size_t done = 0; done < referee->out.length;) {
        ssize_t length = write(stream, referee->out.bytes + done, referee->out.length - done);
        if (length >= 0) {
            done += length;
        } else if (errno == EAGAIN || errno == EINTR) {
            poll(&(struct pollfd){.fd = stream, .events = POLLOUT}, 1, -1);
        } else {
            if (!referee->broken[which] && errno == EPIPE)
                referee->control.signal_all(referee->control.context, SIGPIPE);
            else if (!referee->broken[which])
                context_notice(referee->context, "tasks' output is being lost: %s",
                               strerror(errno));
            referee->broken[which] = true;
            break;
        }
    }
    referee->out.length = 0;
}

// "[trainer:3] ", or "[trainer.1:3] " for replica 1 of several.
static void add_line(struct referee *referee, uint32_t number, struct text *line)
{
    const struct task *task = &referee->tasks->items[number];
    const struct job *job = task_job(referee->tasks, task);
    struct text *out = &referee->out;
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
    struct referee *referee = context;
    int which = stream - STDOUT_FILENO;
    struct text *line = &referee->watched[number].lines[which];
    if (referee->tasks->count == 1) {
        text_add(&referee->out, bytes, length);
        length = 0;
    }
    for (const char *at = bytes, *end = bytes + length; at < end; at++) {
        bool whole = ends_line(at, end);
        if (!whole && at + 1 < end)
            continue;
        text_add(line, bytes, at + 1 - bytes);
        bytes = at + 1;
        if (whole || line->length >= LONGEST_LINE)
            add_line(referee, number, line);
    }
    write_out(referee, which);
}

static void finish_lines(struct referee *referee, uint32_t number)
{
    for (int which = 0; which < 2; which++) {
        struct text *line = &referee->watched[number].lines[which];
        if (line->length)
            add_line(referee, number, line);
        write_out(referee, which);
    }
}

static bool stop(struct referee *referee, uint32_t number)
{
    if (referee->watched[number].state != RUNNING)
        return false;
    referee->watched[number].state = STOPPING;
    referee->control.stop(referee->control.context, number);
    return true;
}

static void stop_replica(struct referee *referee, const struct task *failed, int status)
{
    const struct tasks *tasks = referee->tasks;
    struct arena *arena = referee->context->arena;
    uint32_t stopped = 0;
    for (uint32_t job = 0; job < tasks->request->jobs.count; job++) {
        const struct task *world = tasks_world(tasks, job, failed->replica);
        for (uint32_t i = 0; world && i < task_job(tasks, world)->tasks; i++)
            stopped += stop(referee, task_number(tasks, world) + i);
    }
    context_notice(
        referee->context, "%s failed on %s with status %d%s", task_name(arena, tasks, failed),
        task_host(tasks, failed), status,
        stopped ? text_format(arena, "; stopping %u other task%s", stopped, text_plural(stopped))
                : "");
}

static void on_task_exit(void *context, uint32_t number, int status)
{
    struct referee *referee = context;
    const struct task *task = &referee->tasks->items[number];
    enum state state = referee->watched[number].state;
    if (state == ENDED)
        return;
    referee->watched[number].state = ENDED;
    referee->running--;
    finish_lines(referee, number);

    if (status && state == RUNNING) {
        if (!referee->result.status)
            referee->result = (struct run_result){
                status, task_name(referee->context->arena, referee->tasks, task)};
        if (referee->tasks->count > 1)
            stop_replica(referee, task, status);
    }
    if (!task_job(referee->tasks, task)->service && --referee->working == 0)
        for (uint32_t service = 0; service < referee->tasks->count; service++)
            stop(referee, service);
}

static void on_notice(void *context, const char *notice)
{
    const struct referee *referee = context;
    context_notice(referee->context, "%s", notice);
}

struct task_listener referee_listener(struct referee *referee)
{
    return (struct task_listener){referee, on_output, on_task_exit, on_notice};
}

bool referee_is_waiting(const struct referee *referee)
{
    return referee->running > 0;
}

void referee_abandon(struct referee *referee, const char *launcher)
{
    uint32_t lost = 0;
    for (uint32_t number = 0; number < referee->tasks->count; number++)
        lost += stop(referee, number);
    if (!lost)
        return;
    context_notice(referee->context, "%s ended with %u task%s still running", launcher, lost,
                   text_plural(lost));
    if (!referee->result.status)
        referee->result.status = RUN_FAILED;
}

struct run_result referee_finish(struct referee *referee)
{
    for (uint32_t number = 0; number < referee->tasks->count; number++)
        finish_lines(referee, number);
    return referee->result;
}

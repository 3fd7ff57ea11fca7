#include "workflow/run/console.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/number_list.h"
#include "os/clock.h"
#include "workflow/slurm/srun_options.h"

enum { STREAM_OF_NOTICES = TASK_ERRORS + 1, LAST_OUTPUT_SECONDS = 2 };

static bool write_piece(void *context, int stream, const char *bytes, size_t length)
{
    const struct run_console *console = context;
    if (stream != STREAM_OF_NOTICES)
        return console->listener->on_output(stream, bytes, length);
    console->context->on_notice(bytes);
    return true;
}

static bool check_terminal_ranks(const struct request *request, const char *ranks,
                                 struct error *error)
{
    uint32_t count = 0;
    LIST_EACH (job, &request->jobs)
        count = MAX(count, job->ranks);
    if (!number_list_is_well_formed(ranks, strlen(ranks)))
        error_fail(error, STATUS_INPUT, "\"%s\" is not a list of ranks", ranks);
    else if (!number_list_meets(ranks, 0, count - 1))
        error_fail(error, STATUS_INPUT, "no job has any of the ranks %s", ranks);
    else
        return true;
    return error_help(error, "list ranks from 0 to %u, as in --terminal-ranks 0-3,7", count - 1);
}

bool console_prepare(struct run_console *console, const struct request *request,
                     const struct run_rules *rules, struct error *error)
{
    if (!srun_options_check(&rules->srun_options, error) ||
        (rules->terminal_ranks && !check_terminal_ranks(request, rules->terminal_ranks, error)))
        return false;
    if (rules->srun_options.count && !console->context->allocation) {
        error_fail(error, STATUS_INPUT, "there are options for srun, but this is no Slurm job");
        return error_help(error, "run it under sbatch or salloc, or leave them out");
    }
    console->terminal_ranks = rules->terminal_ranks;
    return !rules->log_dir || (console->logs = task_logs_open(rules->log_dir, error));
}

bool console_open(struct run_console *console, bool job_control, struct error *error)
{
    if (console->output)
        return true;
    if ((console->signals = signals_open(job_control, error)) < 0)
        return false;
    console->output = output_queue_new(console->context->arena, write_piece, console);
    return true;
}

int console_cancel_value(uint64_t run_number)
{
    return (int)(run_number >> 32);
}

bool console_next_signal(struct run_console *console, struct caught *caught)
{
    do {
        if (!signals_next(console->signals, caught))
            return false;
        if (caught->signal == CANCEL_SIGNAL && caught->value &&
            caught->value == console->cancel_value)
            console->is_cancelled = console->asked_to_end = true;
    } while (caught->signal == CANCEL_SIGNAL);
    console->asked_to_end |= signal_ends(caught->signal);
    console->interrupted |= caught->signal == SIGINT;
    return true;
}

void console_write(struct run_console *console, enum task_stream stream, const char *bytes,
                   size_t length)
{
    if (length)
        output_queue_add(console->output, stream, bytes, length);
}

void console_notice(struct run_console *console, const char *notice)
{
    if (!console->observer)
        output_queue_add(console->output, STREAM_OF_NOTICES, notice, strlen(notice));
}

static void log_event(struct run_console *console, uint32_t task, const char *event)
{
    task_logs_add(console->logs, task, "run", event, strlen(event));
}

void console_task_started(struct run_console *console, const struct tasks *tasks,
                          const struct task *task, uint32_t attempt)
{
    if (console->observer) {
        console->observer->on_start(console->observer->context, task);
    } else if (console->logs) {
        task_logs_start(console->logs, console->run_id, tasks, task, attempt);
        log_event(console, task_number(tasks, task),
                  text_format(console->context->arena, "started on %s", task_host(tasks, task)));
    }
}

bool console_task_line(struct run_console *console, const struct tasks *tasks,
                       const struct task *task, enum task_stream stream, const char *bytes,
                       size_t length)
{
    if (console->observer)
        console->observer->on_line(console->observer->context, task, bytes, length);
    else if (console->logs)
        task_logs_add(console->logs, task_number(tasks, task),
                      stream == TASK_OUTPUT ? "out" : "err", bytes, length);
    return console_shows_task(console, tasks, task);
}

void console_task_ended(struct run_console *console, const struct tasks *tasks,
                        const struct task *task, int status)
{
    if (console->observer)
        console->observer->on_end(console->observer->context, task, status);
    else if (console->logs)
        log_event(console, task_number(tasks, task),
                  text_format(console->context->arena, "ended with status %d", status));
}

bool console_shows_task(const struct run_console *console, const struct tasks *tasks,
                        const struct task *task)
{
    uint32_t ranks = task_job(tasks, task)->devices_per_task, first = task->index * ranks;
    return !console->observer &&
           (!console->terminal_ranks ||
            number_list_meets(console->terminal_ranks, first, first + ranks - 1));
}

static void advance_logs(struct run_console *console)
{
    for (const char *news; (news = task_logs_advance(console->logs, console->context->arena));)
        console_notice(console, news);
}

struct reader_state console_reader_state(struct run_console *console)
{
    if (console->logs && !console->observer)
        advance_logs(console);
    struct output_state output = output_queue_state(console->output, false);
    struct reader_state reader = {.is_behind = output.is_full};
    for (int stream = TASK_OUTPUT; stream <= TASK_ERRORS; stream++) {
        int cause = output.failures[stream];
        reader.has_gone |= cause == EPIPE;
        if (cause && cause != EPIPE && !console->told_of_loss[stream])
            console_notice(console,
                           text_format(console->context->arena, "tasks' output is being lost: %s",
                                       strerror(cause)));
        console->told_of_loss[stream] = cause;
    }
    return reader;
}

static bool reader_is_busy(struct run_console *console)
{
    return !output_queue_state(console->output, true).is_empty;
}

// The thread may have ended its work during the first call, with news that only the second has.
static bool logs_are_busy(struct run_console *console)
{
    advance_logs(console);
    bool is_busy = task_logs_are_busy(console->logs);
    advance_logs(console);
    return is_busy;
}

static void await_end_of(struct run_console *console, bool (*is_busy)(struct run_console *))
{
    double deadline = INFINITY;
    while (is_busy(console) && clock_seconds() < deadline) {
        if (console->asked_to_end && deadline == INFINITY)
            deadline = clock_seconds() + LAST_OUTPUT_SECONDS;
        poll(&(struct pollfd){.fd = console->signals, .events = POLLIN}, 1, 1000);
        for (struct caught caught; console_next_signal(console, &caught);)
            if (caught.signal == SIGTSTP)
                raise(SIGSTOP);
    }
}

void console_flush_logs(struct run_console *console)
{
    if (console->logs && console->output)
        await_end_of(console, logs_are_busy);
}

static void close_logs(struct run_console *console)
{
    console_flush_logs(console);
    const char *loss = task_logs_close(console->logs, console->context->arena);
    console->logs = NULL;
    if (loss)
        console_notice(console, loss);
}

void console_close(struct run_console *console)
{
    if (console->logs)
        close_logs(console);
    if (!console->output)
        return;
    await_end_of(console, reader_is_busy);
    if (output_queue_state(console->output, false).is_empty) {
        console_reader_state(console); // the last write may have failed
        await_end_of(console, reader_is_busy);
    }
    output_queue_close(console->output);
    close(console->signals);
}

// What joins a run to its user while tasks run: the output on its way to be read, and the signals
// that come in. Neither ever waits for the other.
#pragma once

#include "os/output_queue.h"
#include "os/signals.h"
#include "workflow/context.h"
#include "workflow/run/listener.h"
#include "workflow/run/task_logs.h"

// Takes the tasks' starts, lines and ends in place of the logs and the terminal.
struct task_observer {
    void *context;
    void (*on_start)(void *context, const struct task *task);
    void (*on_line)(void *context, const struct task *task, const char *bytes, size_t length);
    void (*on_end)(void *context, const struct task *task, int status);
};

// Set the first two, and leave the rest zero.
struct run_console {
    const struct context *context;
    const struct run_listener *listener;

    int64_t run_id;                       // set it before the first task starts
    const struct task_observer *observer; // may be NULL; while it is set, notices are dropped
    struct task_logs *logs;               // NULL if there are none
    const char *terminal_ranks;           // NULL for all
    struct output_queue *output;          // NULL until it is opened
    int signals;
    int cancel_value;  // see console_cancel_value; set it to let `cancel` stop the run
    double time_up_at; // the clock_seconds() of the run's time limit; 0 for none
    bool is_cancelled;
    bool asked_to_end; // by a signal, or by `cancel`
    bool interrupted;  // by SIGINT
    bool told_of_loss[TASK_ERRORS + 1];
};

// Checks the rules about output and srun, and makes the folder for logs.
bool console_prepare(struct run_console *console, const struct request *request,
                     const struct run_rules *rules, struct error *error);
// Signals are held back from here on. See signals_open for `job_control`.
bool console_open(struct run_console *console, bool job_control, struct error *error);
// What CANCEL_SIGNAL must come with. One process may lead several runs in turn, and a signal that
// comes late must not stop the next.
int console_cancel_value(uint64_t run_number);
// False if none is waiting. CANCEL_SIGNAL is not given, but sets `is_cancelled`.
bool console_next_signal(struct run_console *console, struct caught *caught);

void console_write(struct run_console *console, enum task_stream stream, const char *bytes,
                   size_t length);
// As context_notice, but in its place among the output.
void console_notice(struct run_console *console, const char *notice);

// These keep a task's log. Each line is whole, with or without its end. The second tells whether
// the terminal shows the line.
void console_task_started(struct run_console *console, const struct tasks *tasks,
                          const struct task *task, uint32_t attempt);
bool console_task_line(struct run_console *console, const struct tasks *tasks,
                       const struct task *task, enum task_stream stream, const char *bytes,
                       size_t length);
void console_task_ended(struct run_console *console, const struct tasks *tasks,
                        const struct task *task, int status);
bool console_shows_task(const struct run_console *console, const struct tasks *tasks,
                        const struct task *task);

struct reader_state {
    bool is_behind; // so no more output should be taken from the tasks for now
    bool has_gone;  // as `head` does
};

// Also keeps the logs going, and tells the user, once, of output that is lost for any other reason.
struct reader_state console_reader_state(struct run_console *console);

// Waits until the logs are written, unless their disk hangs.
void console_flush_logs(struct run_console *console);
// Waits until the output has been read, unless a signal has asked the run to end.
void console_close(struct run_console *console);

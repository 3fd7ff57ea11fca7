// What a sweep shows while it lasts: its lines' output, each line of it labelled, and its progress.
#pragma once

#include "report/sweep.h"
#include "workflow/run/console.h"

// Set the first three, and leave the rest zero.
struct sweep_display {
    struct run_console *console; // an open one
    struct terminal terminal;    // standard error
    const char *name;

    double began_at, due_at, pause_seconds;
    struct sweep_counts shown;
    bool is_drawn, was_waiting;
    size_t failures_told;
};

// One stream of one slot. `struct labelled_output output = {.unfinished.arena = arena};`
struct labelled_output {
    struct text unfinished;
    double rewrite_at; // when a line that keeps being rewritten may be shown again
};

// The bytes may start and stop anywhere in a line.
void display_output(struct sweep_display *display, struct labelled_output *output, uint32_t line,
                    enum task_stream stream, const char *bytes, size_t length);
// Shows what has no line end yet.
void display_flush(struct sweep_display *display, struct labelled_output *output, uint32_t line,
                   enum task_stream stream);
void display_notice(struct sweep_display *display, const char *format, ...) PRINTF_LIKE(2, 3);
void display_failure(struct sweep_display *display, const struct sweep_line *line);
// Call it after each change. Returns the clock_seconds() at which to call it again, or INFINITY.
double display_progress(struct sweep_display *display, struct sweep_counts counts,
                        bool waits_for_room);
// Takes the progress off a terminal.
void display_wipe(struct sweep_display *display);

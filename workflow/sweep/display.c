#include "workflow/sweep/display.h"

#include <math.h>
#include <string.h>

#include "os/clock.h"
#include "report/error.h"
#include "report/escape.h"

enum { LONGEST_LINE = 1 << 16, MOST_FAILURES_TOLD = 10 };

#define REDRAW_SECONDS 0.1
// Anywhere but on a terminal, the pause between two reports doubles from one of these to the other.
#define SHORTEST_PAUSE 10.0
#define LONGEST_PAUSE 600.0
// Many progress bars cannot share one line, so each becomes a line of its own now and then.
#define REWRITE_SECONDS 10.0

static void write_text(struct sweep_display *display, const char *text)
{
    console_write(display->console, TASK_ERRORS, text, strlen(text));
}

void display_wipe(struct sweep_display *display)
{
    if (display->is_drawn)
        write_text(display, "\r\033[K");
    display->is_drawn = false;
}

static bool ends_in_return(const struct text *text)
{
    return text->length && text->bytes[text->length - 1] == '\r';
}

static void add_labelled(struct text *out, uint32_t line, struct text *text)
{
    text_add_format(out, "[line %u] ", line);
    text_add(out, text_string(text), text->length - ends_in_return(text));
    text_add_string(out, "\n");
    text->length = 0;
}

void display_output(struct sweep_display *display, struct labelled_output *output, uint32_t line,
                    enum task_stream stream, const char *bytes, size_t length)
{
    struct arena scratch = {0};
    struct text out = {.arena = &scratch}, *unfinished = &output->unfinished;
    for (const char *at = bytes, *end = bytes + length; at < end;) {
        if (ends_in_return(unfinished) && *at == '\r') {
            at++;
            continue;
        }
        if (ends_in_return(unfinished) && *at != '\n') {
            if (unfinished->length > 1 && clock_seconds() >= output->rewrite_at) {
                add_labelled(&out, line, unfinished);
                output->rewrite_at = clock_seconds() + REWRITE_SECONDS;
            }
            unfinished->length = 0;
        }
        const char *start = at;
        while (at < end && *at != '\n' && *at != '\r')
            at++;
        bool ends_line = at < end && *at == '\n';
        text_add(unfinished, start, at - start + (at < end && !ends_line));
        at += at < end;
        if (ends_line || unfinished->length >= LONGEST_LINE)
            add_labelled(&out, line, unfinished);
    }
    if (out.length)
        display_wipe(display);
    console_write(display->console, stream, out.bytes, out.length);
    arena_free(&scratch);
}

void display_flush(struct sweep_display *display, struct labelled_output *output, uint32_t line,
                   enum task_stream stream)
{
    if (output->unfinished.length)
        display_output(display, output, line, stream, "\n", 1);
    output->rewrite_at = 0;
}

// Unlike console_notice, it leaves the writing thread nothing to allocate while a slot is forked.
void display_notice(struct sweep_display *display, const char *format, ...)
{
    struct arena scratch = {0};
    va_list arguments;
    va_start(arguments, format);
    display_wipe(display);
    write_text(display, report_notice_text(&scratch, &display->terminal,
                                           text_vformat(&scratch, format, arguments)));
    va_end(arguments);
    arena_free(&scratch);
}

void display_failure(struct sweep_display *display, const struct sweep_line *line)
{
    struct arena scratch = {0};
    if (display->failures_told++ < MOST_FAILURES_TOLD)
        display_notice(display, "%s", report_sweep_failure(&scratch, line));
    arena_free(&scratch);
}

static void write_progress(struct sweep_display *display, double now)
{
    struct arena scratch = {0};
    const char *text = escape_terminal(
        &scratch, report_sweep_progress(&scratch, display->name, display->shown,
                                        display->was_waiting, (int64_t)(now - display->began_at)));
    const struct terminal *terminal = &display->terminal;
    // A line that wrapped could not be wiped.
    write_text(display, terminal->interactive
                            ? text_format(&scratch, "\r%s\033[K",
                                          terminal_fit(&scratch, text, terminal->width - 1))
                            : text_format(&scratch, "%s\n", text));
    display->is_drawn = terminal->interactive;
    arena_free(&scratch);
}

double display_progress(struct sweep_display *display, struct sweep_counts counts,
                        bool waits_for_room)
{
    double now = clock_seconds();
    bool is_terminal = display->terminal.interactive;
    bool is_waiting = waits_for_room && !counts.running;
    if (!display->began_at) {
        display->began_at = now;
        display->pause_seconds = is_terminal ? REDRAW_SECONDS : SHORTEST_PAUSE;
        display->due_at = now + display->pause_seconds;
    }
    bool has_news = memcmp(&counts, &display->shown, sizeof counts) != 0 ||
                    is_waiting != display->was_waiting || (is_terminal && !display->is_drawn);
    // The user should learn at once why nothing has started.
    bool is_urgent = is_waiting && !display->shown.all && !sweep_count_ended(counts);
    if (now >= display->due_at ? has_news || is_terminal : is_urgent) {
        display->shown = counts;
        display->was_waiting = is_waiting;
        write_progress(display, now);
        if (!is_terminal)
            display->pause_seconds = MIN(2 * display->pause_seconds, LONGEST_PAUSE);
        display->due_at = now + display->pause_seconds;
        has_news = false;
    }
    // On a terminal, the time goes on even if nothing else does.
    return has_news ? display->due_at : is_terminal ? now + 1 : INFINITY;
}

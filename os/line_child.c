#include "os/line_child.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { READ_SIZE = 1 << 14, LONGEST_LINE = 1 << 24 };

bool line_child_start(struct line_child *lines, struct child child, struct error *error)
{
    for (int stream = 0; stream < CHILD_STREAMS; stream++)
        child.streams[stream] = CHILD_STREAM_PIPE;
    child.parent_death_signal = SIGKILL;
    *lines = (struct line_child){.child = child, .output.arena = &lines->arena};
    return lines->is_open = child_start(&lines->child, error);
}

void line_child_prompt(struct line_child *lines)
{
    // A child that has gone is noticed by the end of its output.
    struct sigaction old;
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &old);
    ssize_t written = write(lines->child.pipes[STDIN_FILENO], "\n", 1);
    (void)written;
    sigaction(SIGPIPE, &old, NULL);
}

void line_child_watch(const struct line_child *lines, struct pollfd watched[LINE_CHILD_STREAMS])
{
    for (int i = 0; i < LINE_CHILD_STREAMS; i++)
        watched[i] = (struct pollfd){lines->is_open ? lines->child.pipes[STDOUT_FILENO + i] : -1,
                                     .events = POLLIN};
}

static void read_errors(struct line_child *lines)
{
    char bytes[LINE_CHILD_ERRORS_KEPT];
    for (size_t left = MAX(child_unread(&lines->child, STDERR_FILENO), 1), got = 1; left && got;) {
        got = child_read(&lines->child, STDERR_FILENO, bytes, sizeof bytes);
        size_t had = strlen(lines->errors), kept = MIN(had, sizeof bytes - got);
        memmove(lines->errors, lines->errors + had - kept, kept);
        memcpy(lines->errors + kept, bytes, got);
        lines->errors[kept + got] = '\0';
        left -= MIN(got, left);
    }
}

const char *line_child_read(struct line_child *lines, struct arena *arena)
{
    struct text *output = &lines->output;
    for (size_t searched = 0; lines->is_open;) {
        const char *start = text_string(output);
        const char *end = memchr(start + searched, '\n', output->length - searched);
        if (end) {
            const char *line = text_copy(arena, start, end - start);
            output->length -= end + 1 - start;
            memmove(output->bytes, end + 1, output->length);
            output->bytes[output->length] = '\0';
            return line;
        }
        char bytes[READ_SIZE];
        size_t got = child_read(&lines->child, STDOUT_FILENO, bytes, sizeof bytes);
        read_errors(lines);
        if (lines->child.pipes[STDOUT_FILENO] < 0 || output->length > LONGEST_LINE)
            line_child_stop(lines);
        else if (!got)
            break;
        searched = output->length;
        if (lines->is_open)
            text_add(output, bytes, got);
    }
    return NULL;
}

bool line_child_is_open(const struct line_child *lines)
{
    return lines->is_open;
}

void line_child_stop(struct line_child *lines)
{
    if (!lines->is_open)
        return;
    lines->is_open = false;
    child_signal(&lines->child, SIGKILL);
    child_close_pipes(&lines->child);
    arena_free(&lines->arena);
    lines->output = (struct text){.arena = &lines->arena};
}

bool line_child_is_gone(struct line_child *lines)
{
    return !lines->is_open && (lines->child.state != CHILD_RUNNING || child_reap(&lines->child));
}

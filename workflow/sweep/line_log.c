#include "workflow/sweep/line_log.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "report/error.h"
#include "workflow/run/run_log.h"

// The callbacks have no context, and two threads call them.
static struct {
    struct context context;
    struct run_listener listener;
    bool shows_output;
    pthread_mutex_t lock;
    const char *path;
    int file;
    size_t bytes;
} line_log = {.lock = PTHREAD_MUTEX_INITIALIZER, .file = -1};

// False, with errno, if any of it is lost.
static bool keep(const char *bytes, size_t length)
{
    struct arena scratch = {0};
    pthread_mutex_lock(&line_log.lock);
    line_log.bytes += length;
    if (line_log.file < 0 && line_log.path)
        line_log.file = run_log_create(line_log.path, &(struct error){.arena = &scratch});
    for (ssize_t written;
         length && line_log.file >= 0 && (written = write(line_log.file, bytes, length)) > 0;) {
        bytes += written;
        length -= written;
    }
    int cause = errno;
    pthread_mutex_unlock(&line_log.lock);
    arena_free(&scratch);
    errno = cause;
    return !length;
}

// The sweep may have been killed, and the line goes on without it.
static bool on_output(enum task_stream stream, const char *bytes, size_t length)
{
    bool is_kept = keep(bytes, length);
    int cause = errno;
    if (line_log.shows_output)
        line_log.listener.on_output(stream, bytes, length);
    errno = cause;
    return is_kept;
}

static void on_notice(const char *notice)
{
    struct arena scratch = {0};
    const char *text = text_format(&scratch, "note: %s\n", notice);
    keep(text, strlen(text));
    arena_free(&scratch);
    line_log.context.on_notice(notice);
}

static void on_warning(const struct error *warning)
{
    const char *text = text_format(warning->arena, "warning: %s\n", warning->message);
    keep(text, strlen(text));
    line_log.context.on_warning(warning);
}

void line_log_take_over(struct context *context, struct run_listener *listener, bool shows_output)
{
    line_log.context = *context;
    line_log.listener = *listener;
    line_log.shows_output = shows_output;
    context->on_notice = on_notice;
    context->on_warning = on_warning;
    listener->on_output = on_output;
    listener->wants_output = true;
}

void line_log_begin(const char *path)
{
    line_log.path = path;
}

void line_log_error(const struct error *error)
{
    const char *text = report_error_text(error->arena, error, false);
    keep(text, strlen(text));
    line_log.listener.on_output(TASK_ERRORS, text, strlen(text));
}

size_t line_log_end(void)
{
    if (line_log.file >= 0)
        close(line_log.file);
    line_log.file = -1;
    line_log.path = NULL;
    return line_log.bytes;
}

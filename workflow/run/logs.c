#include "workflow/run/logs.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/detachment.h"
#include "store/runs.h"
#include "workflow/run/log_folder.h"
#include "workflow/run/remote_command.h"
#include "workflow/run/run_log.h"
#include "workflow/run/run_watch.h"
#include "workflow/run/whereabouts.h"

#define LOOK_SECONDS 0.1
// A run's end is recorded before its last output is written.
#define LAST_OUTPUT_SECONDS 2.0

enum { LOG_DIR_SECONDS = 2 };

struct log_source {
    struct run_row *run; // for a sweep's own log, the oldest of its lines that is live
    const char *path;    // of a sweep's own log; otherwise NULL, and the run's row has it
    uint64_t number;     // of the run, if it was seen live
    off_t offset;
    int cause; // why it could not be opened
    struct log_folder *folder;
    bool is_remote, was_found, is_done;
};

struct log_reader {
    const struct context *context;
    const struct logs_options *options;
    struct store *store;
    struct run_rows runs;
    LIST(struct log_source) sources;
    const struct log_source *current, *shown; // whose output is coming, and whose came last
    bool is_mid_line, has_stopped;
};

static bool show(void *context, const char *bytes, size_t length)
{
    struct log_reader *reader = context;
    if (!length || reader->has_stopped)
        return !reader->has_stopped;
    if (reader->sources.count > 1 && reader->shown != reader->current) {
        struct arena scratch = {0};
        const char *heading =
            text_format(&scratch, "%s%s==> %s <==\n", reader->is_mid_line ? "\n" : "",
                        reader->shown ? "\n" : "",
                        text_printable(&scratch, run_subject(&scratch, reader->current->run)));
        reader->options->on_output(heading, strlen(heading));
        arena_free(&scratch);
    }
    reader->shown = reader->current;
    reader->is_mid_line = bytes[length - 1] != '\n';
    reader->has_stopped = !reader->options->on_output(bytes, length);
    return !reader->has_stopped;
}

static const char *path_of(const struct log_source *source)
{
    return source->path ? source->path : source->run->log_path;
}

// Shows what has been written so far, and tells whether the writer may have more.
static bool show_more(struct log_reader *reader, struct log_source *source)
{
    int file = path_of(source) ? run_log_open(path_of(source)) : -1;
    struct stat status;
    source->cause = errno;
    if (file < 0 || fstat(file, &status) != 0)
        return false;
    reader->current = source;
    source->was_found = true;
    bool is_open = S_ISDIR(status.st_mode) ? run_number_leader_lives(source->number)
                                           : detachment_is_copying(file);
    if (S_ISDIR(status.st_mode)) {
        if (!source->folder)
            source->folder = log_folder_new(reader->context->arena, path_of(source));
        log_folder_read(source->folder, show, reader);
    } else if (fstat(file, &status) == 0) {
        char bytes[1 << 16];
        source->offset = MIN(source->offset, status.st_size); // its user may have emptied it
        for (ssize_t length; source->offset < status.st_size &&
                             (length = pread(file, bytes, sizeof bytes, source->offset)) > 0 &&
                             show(reader, bytes, length);)
            source->offset += length;
    }
    close(file);
    return is_open;
}

static void show_rest(struct log_reader *reader, struct log_source *source)
{
    double deadline = clock_seconds() + LAST_OUTPUT_SECONDS;
    for (int pause = 1; show_more(reader, source) && !run_is_live(source->run) &&
                        clock_seconds() < deadline && !reader->has_stopped;
         pause = MIN(2 * pause, 50))
        poll(NULL, 0, pause);
    source->is_done = true;
}

static bool read_states(struct log_reader *reader, struct error *error)
{
    const struct run_row *last = &reader->runs.items[reader->runs.count - 1];
    if (!store_begin_reading(reader->store, error))
        return false;
    LIST_EACH (source, &reader->sources)
        for (bool again = !source->is_done; again; source->run += again) {
            if (run_is_live(source->run))
                source->number = run_identity_number(source->run->identity);
            if (!store_read_run(reader->store, source->run->id, source->run, error))
                return false;
            again = source->path && !run_is_live(source->run) && source->run < last;
        }
    return store_commit(reader->store, error);
}

// The folder of --log-dir is recorded a moment after the start.
static bool may_have_more(const struct log_source *source)
{
    const struct run_row *run = source->run;
    return run->state == RUN_IS_WAITING ||
           (run->state == RUN_IS_RUNNING &&
            (path_of(source) || clock_now_ms() / 1000 <= run->started_at + LOG_DIR_SECONDS));
}

// A name may mean a thousand runs that wait, and have no more to say than that.
static bool is_worth_reading(const struct log_reader *reader, const struct log_source *source)
{
    return reader->sources.count == 1 || source->run->state == RUN_IS_RUNNING ||
           (!source->run->sweep && !source->offset);
}

static bool follow(struct log_reader *reader, struct error *error)
{
    struct run_watch watch = {reader->context, .ends_with_reader = true};
    bool ok = true;
    for (bool has_news = true; ok && !reader->has_stopped && !watch.reader_has_gone;) {
        const struct run_row *live = NULL;
        LIST_EACH (source, &reader->sources) {
            if (source->is_done)
                continue;
            if (may_have_more(source)) {
                live = live ? live : source->run;
                if (is_worth_reading(reader, source))
                    show_more(reader, source);
            } else {
                show_rest(reader, source);
            }
        }
        if (!live)
            break;
        if (has_news)
            run_watch_leader(&watch, live);
        has_news = run_watch_sleep(&watch, LOOK_SECONDS);
        ok = !has_news || read_states(reader, error);
    }
    reader->has_stopped |= watch.reader_has_gone;
    run_watch_end(&watch);
    return ok;
}

static bool explain_absence(const struct log_reader *reader, const struct log_source *source,
                            struct error *error)
{
    const struct run_row *run = source->run;
    const char *subject = run_subject(error->arena, run);
    if (run->sweep && (!run->log_path || access(run->log_path, F_OK) != 0)) {
        context_notice(reader->context, "%s has printed nothing%s", subject,
                       run_is_live(run) ? " yet" : ", or its log has been removed");
        return true;
    }
    if (!run->log_path && run->state == RUN_IS_WAITING) {
        context_notice(reader->context, "%s has not started, and has no log", subject);
        return true;
    }
    if (!run->log_path) {
        error_fail(error, STATUS_INPUT, "%s %s no log", subject,
                   run_is_live(run) ? "keeps" : "kept");
        error_note(error, "its output %s to where it was started",
                   run_is_live(run) ? "goes" : "went");
        return error_help(error, "a run keeps a log with --detach, --each or --log-dir");
    }
    int cause = source->cause;
    if (cause == ENOENT)
        return error_fail(error, STATUS_SYSTEM, "the log of %s has been removed: it was \"%s\"",
                          subject, run->log_path);
    return error_fail(
        error, STATUS_SYSTEM, "cannot read the log of %s, \"%s\": %s", subject, run->log_path,
        cause == ELOOP || cause == EPERM ? "it is not a plain file of yours" : strerror(cause));
}

// Another host may have more of a log that is being written than a network file system shows yet.
static bool is_elsewhere(const struct log_reader *reader, const struct log_source *source)
{
    const char *path = path_of(source);
    return !reader->options->stays_local && !source->run->allocation &&
           !text_equal(source->run->host, reader->context->host) &&
           (run_is_live(source->run) || (path && access(path, F_OK) != 0));
}

static bool show_from_host(struct log_reader *reader, struct log_source *source,
                           struct error *error)
{
    struct arena *arena = reader->context->arena;
    struct remote_command command = remote_command_new(reader->context, source->run->host, "logs");
    if (reader->options->follows)
        LIST_ADD(arena, &command.words, "-f");
    LIST_ADD(arena, &command.words,
             source->path ? reader->options->ref
                          : text_format(arena, "%jd", (intmax_t)source->run->id));
    command.on_output = show;
    command.context = reader;
    reader->current = source;
    if (!remote_command_run(arena, &command, error)) {
        // With a shared home folder, the log can be read from here too.
        if (reader->shown != source && path_of(source) && access(path_of(source), F_OK) == 0)
            return true;
        return error_help(error, "on %s, type `%s`", command.host,
                          remote_command_text(arena, &command));
    }
    source->is_done = source->was_found = true;
    const char *failure = strstr(command.errors, "error: ");
    return !command.status || error_fail(error, STATUS_SYSTEM, "on %s, %.*s", command.host,
                                         failure ? (int)strcspn(failure + 7, "\n") : INT_MAX,
                                         failure ? failure + 7 : "dpengine has failed");
}

static bool list_sources(struct log_reader *reader, struct error *error)
{
    struct arena *arena = reader->context->arena;
    struct run_row *first = reader->runs.items;
    bool is_one_sweep = first->sweep && text_equal(first->name, reader->options->ref);
    const char *line_log = NULL;
    LIST_EACH (run, &reader->runs) {
        if (!text_equal(run->user, reader->context->user)) {
            error_fail(error, STATUS_INPUT, "%s belongs to %s, and logs are private",
                       run_subject(arena, run), run->user);
            return error_help(error, "`dpengine show %jd` has what is public", (intmax_t)run->id);
        }
        is_one_sweep &= run->sweep == first->sweep;
        line_log = run->log_path ? run->log_path : line_log;
    }
    const char *sweep_log = is_one_sweep && line_log ? run_log_sweep_path(arena, line_log) : NULL;
    if (sweep_log && access(sweep_log, F_OK) == 0) {
        while (!run_is_live(first) && first + 1 < reader->runs.items + reader->runs.count)
            first++;
        LIST_ADD(arena, &reader->sources, (struct log_source){first, .path = sweep_log});
        return true;
    }
    LIST_EACH (run, &reader->runs)
        LIST_ADD(arena, &reader->sources, (struct log_source){.run = run});
    return true;
}

// A failure is only a warning where there are other logs to show.
static bool go_on_after(const struct log_reader *reader, const struct error *error)
{
    if (reader->sources.count > 1)
        reader->context->on_warning(error);
    return reader->sources.count > 1;
}

static bool show_sources(struct log_reader *reader, struct error *error)
{
    bool follows = reader->options->follows;
    // Logs that are here are followed together, and then those of other hosts in turn.
    LIST_EACH (source, &reader->sources)
        source->is_done = source->is_remote = is_elsewhere(reader, source);
    if (follows && !follow(reader, error))
        return false;
    LIST_EACH (source, &reader->sources) {
        if (reader->has_stopped)
            break;
        if (source->is_remote) {
            source->is_done = false;
            if (!show_from_host(reader, source, error)) {
                if (!go_on_after(reader, error))
                    return false;
                continue;
            }
        }
        if (!source->is_done && follows && !follow(reader, error))
            return false;
        if (!source->is_done)
            show_rest(reader, source);
        bool is_expected = source->run->sweep && reader->sources.count > 1;
        if (!source->was_found && !is_expected && !explain_absence(reader, source, error) &&
            !go_on_after(reader, error))
            return false;
    }
    return true;
}

bool logs_show(const struct context *context, const struct logs_options *options,
               struct error *error)
{
    struct log_reader reader = {context, options, .store = context_store(context)};
    const char *ref = options->ref;
    bool ok = store_begin_auditing(reader.store, error) &&
              runs_find(context->arena, reader.store, &(struct strings){&ref, 1, 1}, true,
                        &reader.runs, error) &&
              store_commit(reader.store, error) && list_sources(&reader, error) &&
              show_sources(&reader, error);
    store_close(reader.store);
    return ok;
}

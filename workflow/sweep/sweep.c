#include "workflow/sweep/sweep.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "config/source.h"
#include "config/sweep_file.h"
#include "os/clock.h"
#include "workflow/run/multiplexers.h"
#include "workflow/run/run_log.h"
#include "workflow/slurm/step.h"
#include "workflow/sweep/dispatch.h"
#include "workflow/sweep/records.h"

static bool check_multiplexers(const struct source *source, const struct sweep_lines *lines,
                               struct error *error)
{
    LIST_EACH (line, lines) {
        struct arena scratch = {0};
        const char *found = multiplexer_in_script(&scratch, line->command);
        if (found)
            error_at(error, (struct place){source, line->number, 1, 0},
                     "%s would take this line's work out of its run", found);
        arena_free(&scratch);
        if (found)
            return error_help(error, "leave that out, and add --detach to outlive your login");
    }
    return true;
}

static bool read_lines(const char *path, struct sweep_outcome *outcome, struct error *error)
{
    const struct source *source = source_read(&outcome->arena, path, error);
    if (source && sweep_file_read(&outcome->arena, source, &outcome->lines, error) &&
        check_multiplexers(source, &outcome->lines, error))
        return true;
    // The error outlasts the lines.
    if ((source = error->place.source)) {
        struct source copy = {text_format(error->arena, "%s", source->path),
                              text_copy(error->arena, source->text, source->size), source->size};
        error->place.source = COPY_ARRAY(error->arena, &copy, 1);
    }
    return false;
}

// What would refuse every line refuses the sweep, before anything is accepted.
static bool check_request(struct dispatch *dispatch, struct error *error)
{
    const struct slot_setup *setup = &dispatch->setup;
    const struct request *request = planner_request(setup->planner);
    if (!console_prepare(&dispatch->console, request, &request->run, error))
        return false;
    if (planner_could_ever_fit(setup->planner))
        return true;
    // Trying gives the reason, and records the refusal.
    struct waiting waiting = {setup->context, setup->planner,
                              .planning = &(struct plan_run){.own_lease = dispatch->own_lease}};
    return waiting_place(&waiting, &(struct placement){0}, error) &&
           error_fail(error, STATUS_NO_PLAN, "the request does not fit its cluster");
}

// The caller is told every line's id.
static bool detach(struct dispatch *dispatch, struct error *error)
{
    struct run_detachment *detachment = dispatch->setup.options->detachment;
    const struct sweep_line *line = dispatch->lines->items;
    dispatch->display.terminal = (struct terminal){0};
    for (; line < dispatch->lines->items + dispatch->lines->count - 1; line++)
        if (!detachment->on_accepted(line->id, error))
            return false;
    return run_detach(detachment, line->id, dispatch->setup.log_path, error);
}

static void tell_of_ids(const struct dispatch *dispatch)
{
    const struct context *context = dispatch->setup.context;
    const struct sweep_lines *lines = dispatch->lines;
    const char *name = dispatch->display.name;
    intmax_t first = lines->items->id, last = lines->items[lines->count - 1].id;
    if (first == last)
        context_notice(context, "the one line of \"%s\" is run %jd", name, first);
    else
        context_notice(context, "the %s lines of \"%s\" are runs %jd to %jd",
                       units_count(context->arena, lines->count), name, first, last);
}

static bool accept_lines(struct dispatch *dispatch, struct error *error)
{
    struct slot_setup *setup = &dispatch->setup;
    struct sweep_lines *lines = dispatch->lines;
    struct run_row run = {.name = dispatch->display.name,
                          .identity = own_lease_current(dispatch->own_lease)->run_identity};
    setup->identity = run.identity;
    if (!(setup->log_path = run.log_path = run_log_path(setup->context, run.identity, error)) ||
        !own_lease_show(dispatch->own_lease, run.name, error) ||
        !sweep_records_accept(setup->context, &run, lines, error))
        return false;
    if (console_open(&dispatch->console, true, error)) {
        tell_of_ids(dispatch);
        if (!setup->options->detachment || detach(dispatch, error))
            return true;
    }
    sweep_records_end(setup->context, lines->items, lines->count,
                      (struct sweep_end){RUN_WAS_NOT_PLACED, NO_EXIT_STATUS, error->message});
    return false;
}

// The store has the commands without their secrets, and the sweep's own file may have been a pipe,
// or have changed since.
static const char *save_unfinished(const struct slot_setup *setup, struct sweep_outcome *outcome)
{
    struct error error = {.arena = &outcome->arena};
    const char *path = text_format(&outcome->arena, "%s.again", setup->log_path);
    const char *text = sweep_file_of_unfinished(&outcome->arena, &outcome->lines);
    int file = run_log_create(path, &error);
    if (file >= 0) {
        errno = ENOSPC;
        bool is_written = write(file, text, strlen(text)) == (ssize_t)strlen(text);
        if (close(file) == 0 && is_written)
            return path;
        error_fail(&error, STATUS_SYSTEM, "cannot write \"%s\": %s", path, strerror(errno));
        unlink(path);
    }
    error_note(&error, "the lines that did not finish are not saved for another sweep");
    error_help(&error, "`dpengine history --sweep %jd` lists every line",
               (intmax_t)outcome->lines.items->id);
    setup->context->on_warning(&error);
    return NULL;
}

// A failure says more than a line that was stopped.
static int status_of(const struct sweep_lines *lines)
{
    const struct sweep_line *worst = NULL;
    LIST_EACH (line, lines)
        if (line->state != RUN_HAS_FINISHED &&
            (!worst || (sweep_line_has_failed(line) && !sweep_line_has_failed(worst))))
            worst = line;
    return !worst ? 0 : worst->exit_status > 0 ? worst->exit_status : STATUS_SYSTEM;
}

static bool run_lines(struct dispatch *dispatch, struct sweep_outcome *outcome, struct error *error)
{
    double began_at = clock_seconds();
    if (!(dispatch->own_lease = own_lease_new(dispatch->setup.context->arena, error)))
        return false;
    bool is_accepted = check_request(dispatch, error) && accept_lines(dispatch, error);
    if (is_accepted) {
        dispatch_lines(dispatch);
        outcome->summary =
            (struct sweep_summary){dispatch->display.name, &outcome->lines, dispatch->counts,
                                   .seconds = (int64_t)(clock_seconds() - began_at)};
        outcome->status = status_of(&outcome->lines);
        if ((outcome->interrupted = dispatch->console.interrupted && outcome->status))
            outcome->status = 128 + SIGINT;
    }
    own_lease_drop(dispatch->own_lease);
    console_close(&dispatch->console);
    if (outcome->status)
        outcome->unfinished_path = save_unfinished(&dispatch->setup, outcome);
    return is_accepted;
}

bool sweep_run(struct context *context, const struct run_options *options, struct terminal errors,
               struct sweep_outcome *outcome, struct error *error)
{
    bool runs = true;
    *outcome = (struct sweep_outcome){0};
    if (!read_lines(options->each, outcome, error))
        return false;
    if (options->plan.dry_run) {
        context_notice(context, "the file has %s line%s to run, and the first would get this plan",
                       units_count(context->arena, outcome->lines.count),
                       text_plural(outcome->lines.count));
        return run_request(context, options, &(struct run_outcome){0}, error);
    }
    if (!options->from_gpus_option && !step_runs_request(context->arena, &runs, error))
        return false;
    if (!runs)
        return true;
    struct planner *planner = planner_open(context, &options->plan, error);
    if (!planner)
        return false;
    struct dispatch dispatch = {.setup = {context, options, .planner = planner},
                                .lines = &outcome->lines,
                                .lines_arena = &outcome->arena,
                                .console = {.context = context, .listener = &options->listener}};
    dispatch.display =
        (struct sweep_display){&dispatch.console, errors, .name = planner_request(planner)->name};
    bool has_run = run_lines(&dispatch, outcome, error);
    planner_close(planner);
    return has_run;
}

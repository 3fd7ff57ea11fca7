#include "workflow/sweep/records.h"

#include "engine/secrets.h"
#include "store/runs.h"
#include "workflow/run/run_log.h"

static struct store *store_in(struct arena *arena, const struct context *context)
{
    struct context copy = *context;
    copy.arena = arena;
    return context_store(&copy);
}

bool sweep_records_accept(const struct context *context, const struct run_row *run,
                          struct sweep_lines *lines, struct error *error)
{
    struct arena scratch = {0};
    struct store *store = store_in(&scratch, context);
    bool is_accepted = store_begin_writing(store, error);
    for (size_t i = 0; is_accepted && i < lines->count; i++) {
        struct sweep_line *line = &lines->items[i];
        struct run_row row = {.name = run->name,
                              .identity = run->identity,
                              .command = secrets_withhold_in_text(&scratch, line->command),
                              .sweep = i ? lines->items->id : 0,
                              .line = line->number};
        const char *log_path = run_log_line_path(&scratch, run->log_path, line->number);
        is_accepted = store_accept_run(store, &row, error) &&
                      store_set_run_log(store, row.id, log_path, error);
        line->id = row.id;
        line->state = RUN_IS_WAITING;
    }
    is_accepted = is_accepted && store_commit(store, error);
    store_close(store);
    arena_free(&scratch);
    return is_accepted;
}

void sweep_records_end(const struct context *context, struct sweep_line *lines, size_t count,
                       struct sweep_end end)
{
    struct arena scratch = {0};
    struct error error = {.arena = &scratch};
    struct store *store = store_in(&scratch, context);
    bool is_written = store_begin_writing(store, &error);
    for (struct sweep_line *line = lines; line < lines + count; line++) {
        if (line->state != RUN_IS_WAITING && line->state != RUN_IS_RUNNING)
            continue;
        bool was_waiting = false;
        struct run_row row = {0};
        is_written = is_written &&
                     store_end_waiting_run(store, line->id, end.state, end.exit_status, end.reason,
                                           &was_waiting, &error) &&
                     (was_waiting || store_read_run(store, line->id, &row, &error));
        bool has_own_end = is_written && row.id && !run_is_live(&row);
        line->state = has_own_end ? row.state : end.state;
        line->exit_status = has_own_end ? row.exit_status : end.exit_status;
    }
    if (!is_written || !store_commit(store, &error)) {
        error_note(&error, "how run %jd ended is not recorded", (intmax_t)lines->id);
        context->on_warning(&error);
    }
    store_close(store);
    arena_free(&scratch);
}

// If this fails, each such line is refused when its turn comes.
void sweep_records_find_cancelled(const struct context *context, struct sweep_line *lines,
                                  size_t count)
{
    struct arena scratch = {0};
    struct error error = {.arena = &scratch};
    struct store *store = store_in(&scratch, context);
    bool is_read = store_begin_reading(store, &error);
    for (struct sweep_line *line = lines; is_read && line < lines + count; line++) {
        struct run_row row = {0};
        is_read = line->state != RUN_IS_WAITING || store_read_run(store, line->id, &row, &error);
        if (is_read && row.id && row.state == RUN_WAS_CANCELLED && !row.started_at) {
            line->state = row.state;
            line->exit_status = row.exit_status;
        }
    }
    store_close(store);
    arena_free(&scratch);
}

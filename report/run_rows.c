#include "report/run_rows.h"

#include <time.h>

#include "base/units.h"

enum { WIDE_TERMINAL = 120 };

const struct column run_columns[] = {
    {.name = "id"},
    {.name = "name", .dispensable = 2},
    {.name = "user", .dispensable = 4},
    {.name = "host", .use = COLUMN_DATA_ONLY},
    {.name = "line", .dispensable = 5},
    {.name = "state", .use = COLUMN_DATA_ONLY},
    {.name = "exit_status", .use = COLUMN_DATA_ONLY},
    {.name = "accepted_at", .use = COLUMN_DATA_ONLY},
    {.name = "started_at", .heading = "STARTED", .right = true, .dispensable = 1},
    {.name = "ended_at", .use = COLUMN_DATA_ONLY},
    {.name = "for", .use = COLUMN_TABLE_ONLY, .right = true, .dispensable = 3},
    {.name = "state", .use = COLUMN_TABLE_ONLY, .least_width = 20},
    {COMMAND_COLUMN},
    {.name = "placement_id", .use = COLUMN_DATA_ONLY},
    {.name = "sweep_id", .use = COLUMN_DATA_ONLY},
    {.name = "log", .use = COLUMN_DATA_ONLY},
    {.name = "reason", .use = COLUMN_DATA_ONLY},
    {.name = "cancelled_by", .use = COLUMN_DATA_ONLY},
    {.name = "slurm_job_id", .use = COLUMN_DATA_ONLY},
    {0},
};

enum { RUN_COLUMN_COUNT = COUNT_OF(run_columns) - 1 };

struct run_cells {
    struct output_cell all[RUN_COLUMN_COUNT];
};

bool run_table_is_narrow(const struct terminal *terminal, enum form form)
{
    return form == FORM_TABLE && terminal->width && terminal->width < WIDE_TERMINAL;
}

const char *run_state_text(struct arena *arena, enum run_state state, int exit_status, bool brief)
{
    const char *words = run_state_words(state);
    if (exit_status <= 0 || (brief && state != RUN_HAS_FAILED))
        return words;
    return text_format(arena, "%s%sexit %d", brief ? "" : words, brief ? "" : ", ", exit_status);
}

enum style run_state_style(enum run_state state)
{
    const struct run_row run = {.state = state};
    return run_is_live(&run)           ? STYLE_ACCENT
           : run_is_failure(&run)      ? STYLE_BAD
           : state == RUN_HAS_FINISHED ? STYLE_GOOD
                                       : STYLE_PLAIN;
}

struct output_cell run_time_cell(struct arena *arena, int64_t seconds, bool brief)
{
    struct tm parts;
    if (!brief || !seconds || !gmtime_r(&(time_t){seconds}, &parts))
        return cell_time(seconds);
    return cell_text(text_format(arena, "%02d-%02d %02d:%02dZ", parts.tm_mon + 1, parts.tm_mday,
                                 parts.tm_hour, parts.tm_min));
}

static struct run_cells cells_of(struct arena *arena, const struct run_row *run, int64_t now,
                                 bool brief)
{
    int64_t since = run->started_at ? run->started_at : run->accepted_at;
    int64_t until = run_is_live(run) ? now : run->ended_at;
    return (struct run_cells){{
        cell_integer(run->id),
        cell_text(run->name),
        cell_text(run->user),
        cell_text(run->host),
        cell_integer_unless(run->line, 0),
        cell_text(run_state_name(run->state)),
        cell_integer_unless(run->exit_status, NO_EXIT_STATUS),
        cell_time(run->accepted_at),
        run_time_cell(arena, run->started_at, brief),
        cell_time(run->ended_at),
        cell_text(until ? units_duration(arena, MAX(until - since, 0)) : NULL),
        cell_styled(cell_text(run_state_text(arena, run->state, run->exit_status, brief)),
                    run_state_style(run->state)),
        cell_text(run->command),
        cell_integer_unless(run->placement_id, 0),
        cell_integer_unless(run->sweep, 0),
        cell_text(run->log_path),
        cell_text(run->reason),
        cell_text(run->cancelled_by),
        cell_text(run->allocation),
    }};
}

void run_add_row(struct rows *rows, const struct run_row *run, int64_t now, bool brief)
{
    struct arena arena = {0};
    struct run_cells cells = cells_of(&arena, run, now, brief);
    rows_add(rows, cells.all);
    arena_free(&arena);
}

void run_put_json(struct json_writer *json, const struct run_row *run)
{
    json_put(json, "command", cell_text(run->command));
    json_put(json, "exit_status",
             run->id ? cell_integer_unless(run->exit_status, NO_EXIT_STATUS) : cell_null());
    if (!run->id) {
        json_put(json, "run", cell_null());
        return;
    }
    struct run_cells cells = cells_of(json->pending.arena, run, 0, false);
    json_open_object(json, "run", JSON_ONE_LINE);
    for (size_t i = 0; i < RUN_COLUMN_COUNT; i++)
        if (run_columns[i].use != COLUMN_TABLE_ONLY)
            json_put(json, run_columns[i].name, cells.all[i]);
    json_close(json);
}

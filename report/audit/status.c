#include "report/audit/status.h"

#include "base/units.h"
#include "report/rows.h"

enum { WIDEST_DEVICES = 40 };

static const char *const state_names[] = {
    [ROW_CHECKING] = "checking", [ROW_HELD] = "held",       [ROW_RUNNING] = "running",
    [ROW_WAITING] = "waiting",   [ROW_DRAINED] = "drained", [ROW_FAULTY] = "faulty",
    [ROW_BUSY] = "busy",
};

static const struct column columns[] = {
    {.name = "id"},
    {.name = "name"},
    {.name = "user"},
    {.name = "state"},
    {.name = "gpus"},
    {.name = "devices"},
    {.name = "since", .use = COLUMN_DATA_ONLY},
    {.name = "for", .use = COLUMN_TABLE_ONLY, .right = true},
    {.name = "expires_at", .use = COLUMN_DATA_ONLY},
    {.name = "left", .use = COLUMN_TABLE_ONLY, .right = true},
    {.name = "slurm_job_id", .heading = "SLURM JOB"},
    {.name = "detail"},
    {0},
};

static void add_rows(struct arena *arena, struct rows *rows, enum form form,
                     const struct status_rows *lines, int64_t now)
{
    LIST_EACH (line, lines) {
        bool out_of_service = line->state == ROW_DRAINED || line->state == ROW_FAULTY;
        int64_t age = MAX(now - line->since, 0), left = line->expires_at - now;
        const char *devices = *line->devices ? line->devices : NULL;
        const struct output_cell cells[] = {
            cell_integer_unless(line->id, 0),
            cell_text(line->name),
            cell_text(line->user),
            cell_styled(cell_text(state_names[line->state]),
                        out_of_service ? STYLE_BAD : STYLE_PLAIN),
            line->id || line->gpu_shares ? cell_real((double)line->gpu_shares / WHOLE_GPU)
                                         : cell_null(),
            cell_text(devices && form == FORM_TABLE
                          ? terminal_fit_list(arena, devices, WIDEST_DEVICES)
                          : devices),
            cell_time(line->since),
            cell_text(line->since ? units_duration(arena, age) : NULL),
            cell_time(line->expires_at),
            cell_text(line->expires_at ? units_duration(arena, MAX(left, 0)) : NULL),
            cell_text(line->allocation),
            cell_text(line->detail),
        };
        rows_add(rows, cells);
    }
}

// On a screen there are two tables, so that many holds cannot hide a drain.
void report_status(struct arena *arena, const struct terminal *terminal, enum form form,
                   const struct status_listing *status, int64_t now)
{
    struct sheet sheet = {columns, .empty = "Nothing is held."};
    struct rows *rows = rows_begin(arena, terminal, form, &sheet);
    add_rows(arena, rows, form, &status->holders, now);
    if (form == FORM_TABLE && status->unavailable.count) {
        rows_end(rows);
        terminal_write(terminal, STYLE_PLAIN, "\n");
        rows = rows_begin(arena, terminal, form, &sheet);
    }
    add_rows(arena, rows, form, &status->unavailable, now);
    rows_end(rows);
}

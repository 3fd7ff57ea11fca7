#include "report/audit/history.h"

#include <string.h>

#include "base/units.h"
#include "report/run_rows.h"

static size_t count_shown(struct history_format format, size_t count)
{
    return format.one_screen ? MIN(count, ROWS_SCREEN) : count;
}

// The list is cut here and not by the table, since an event can take several of the table's rows.
static struct rows *begin_list(struct arena *arena, const struct terminal *terminal,
                               struct history_format format, const struct column *columns,
                               const char *empty)
{
    struct sheet sheet = {columns, .most_rows = SIZE_MAX - 1, .empty = empty};
    return rows_begin(arena, terminal, format.form, &sheet);
}

static void end_list(struct rows *rows, const struct terminal *terminal,
                     struct history_format format, size_t count)
{
    rows_end(rows);
    if (count_shown(format, count) < count)
        terminal_print(terminal, STYLE_DIM,
                       "These are the newest %d; --limit N shows more, and -o csv all.\n",
                       ROWS_SCREEN);
}

// The columns of the `placements` view, and three more for the table.
static const struct column placement_columns[] = {
    {.name = "id"},
    {.name = "name", .dispensable = 5},
    {.name = "user", .dispensable = 7},
    {.name = "created_at", .heading = "CREATED", .least_width = 12, .dispensable = 6},
    {.name = "ended_at", .use = COLUMN_DATA_ONLY},
    {.name = "held for", .use = COLUMN_TABLE_ONLY, .right = true, .dispensable = 4},
    {.name = "end_reason", .use = COLUMN_DATA_ONLY},
    {.name = "cost", .use = COLUMN_DATA_ONLY},
    {.name = "request", .use = COLUMN_DATA_ONLY},
    {.name = "exit_status", .use = COLUMN_DATA_ONLY},
    {.name = "first_failed_task", .use = COLUMN_DATA_ONLY},
    {.name = "slurm_job_id", .heading = "SLURM JOB", .dispensable = 2},
    {.name = "expires_at", .use = COLUMN_DATA_ONLY},
    {.name = "replaced_id", .use = COLUMN_DATA_ONLY},
    {.name = "ranks", .use = COLUMN_DATA_ONLY},
    {.name = "hosts", .dispensable = 1},
    {.name = "gpus", .dispensable = 3},
    {.name = "command", .use = COLUMN_DATA_ONLY},
    {.name = "machine", .use = COLUMN_DATA_ONLY},
    {.name = "visibility", .use = COLUMN_DATA_ONLY},
    {.name = "version", .use = COLUMN_DATA_ONLY},
    {.name = "cluster_id", .use = COLUMN_DATA_ONLY},
    {.name = "run_id", .use = COLUMN_DATA_ONLY},
    {.name = "outcome", .use = COLUMN_DATA_ONLY},
    {.name = "spares", .use = COLUMN_DATA_ONLY},
    {.name = "example", .use = COLUMN_DATA_ONLY},
    {.name = "state", .use = COLUMN_TABLE_ONLY, .least_width = 20},
    {COMMAND_COLUMN, .use = COLUMN_TABLE_ONLY},
    {0},
};

static struct output_cell state_of(struct arena *arena, const struct placement_row *placement,
                                   bool brief)
{
    const char *state = placement->ended_at  ? placement->end_reason
                        : placement->running ? "running"
                                             : "held";
    if (placement->exit_status < 0 || placement->running)
        return cell_styled(cell_text(state), placement->ended_at ? STYLE_PLAIN : STYLE_ACCENT);
    enum run_state outcome = run_state_named(placement->outcome);
    const char *text = run_state_text(arena, outcome, placement->exit_status, brief);
    if (!text_equal(state, "finished"))
        text = text_format(arena, "%s; %s", state, text);
    return cell_styled(cell_text(text), run_state_style(outcome));
}

static void add_placement(struct rows *rows, const struct placement_row *placement, int64_t now,
                          bool brief)
{
    struct arena arena = {0};
    int64_t held_for =
        MAX((placement->ended_at ? placement->ended_at : now) - placement->created_at, 0);
    const struct output_cell cells[] = {
        cell_integer(placement->id),
        cell_text(placement->name),
        cell_text(placement->user),
        run_time_cell(&arena, placement->created_at, brief),
        cell_time(placement->ended_at),
        cell_text(units_duration(&arena, held_for)),
        cell_text(placement->end_reason),
        cell_integer((int64_t)placement->cost),
        cell_text(placement->request),
        placement->exit_status < 0 ? cell_null() : cell_integer(placement->exit_status),
        cell_text(placement->first_failed_task),
        cell_text(placement->allocation),
        cell_time(placement->expires_at),
        cell_integer_unless(placement->replaced_id, 0),
        cell_integer(placement->ranks),
        cell_integer(placement->hosts),
        cell_real((double)placement->gpu_shares / WHOLE_GPU),
        cell_text(placement->command),
        cell_text(placement->machine),
        cell_text(placement->visibility),
        cell_text(placement->version),
        cell_integer_unless(placement->cluster_id, 0),
        cell_integer_unless(placement->run_id, 0),
        cell_text(placement->outcome),
        cell_integer(placement->spares),
        cell_integer(placement->is_example),
        state_of(&arena, placement, brief),
        cell_text(placement->command),
    };
    rows_add(rows, cells);
    arena_free(&arena);
}

void report_placement_history(struct arena *arena, const struct terminal *terminal,
                              struct history_format format, const struct placement_rows *placements)
{
    bool brief = false;
    for (size_t i = 0; i < count_shown(format, placements->count); i++)
        brief |= placements->items[i].command && run_table_is_narrow(terminal, format.form);
    struct rows *rows = begin_list(arena, terminal, format, placement_columns, "No placements.");
    for (size_t i = count_shown(format, placements->count); i-- && !ferror(terminal->file);)
        add_placement(rows, &placements->items[i], format.now, brief);
    end_list(rows, terminal, format, placements->count);
}

void report_run_history(struct arena *arena, const struct terminal *terminal,
                        struct history_format format, const struct run_rows *runs,
                        bool are_failures)
{
    struct rows *rows = begin_list(arena, terminal, format, run_columns,
                                   are_failures ? "No failed runs." : "No runs.");
    for (size_t i = count_shown(format, runs->count); i-- && !ferror(terminal->file);)
        run_add_row(rows, &runs->items[i], format.now, run_table_is_narrow(terminal, format.form));
    end_list(rows, terminal, format, runs->count);
    if (!are_failures || !runs->count || format.form != FORM_TABLE || !terminal->width)
        return;
    intmax_t id = runs->items->id;
    terminal_print(terminal, STYLE_DIM, "`dpengine show %jd` says why it failed", id);
    if (runs->items->log_path)
        terminal_print(terminal, STYLE_DIM, "; `dpengine logs %jd` has its output", id);
    terminal_print(terminal, STYLE_DIM, ".\n");
}

static const struct column event_columns[] = {
    {.name = "at"},
    {.name = "user"},
    {.name = "kind"},
    {.name = "placement_id", .heading = "ID"},
    {.name = "name"},
    {.name = "host"},
    {.name = "gpu", .use = COLUMN_TABLE_ONLY},
    {.name = "physical", .use = COLUMN_DATA_ONLY},
    {.name = "uuid", .use = COLUMN_DATA_ONLY},
    {.name = "detail"},
    {0},
};

// A table gives each line of the detail a row.
static void add_event(struct arena *arena, struct rows *rows, const struct event_row *event,
                      enum form form)
{
    struct output_cell cells[] = {
        cell_time(event->at),
        cell_text(event->user),
        cell_text(event->kind),
        cell_integer_unless(event->placement_id, 0),
        cell_text(event->name),
        cell_text(event->device.host),
        event->device.physical == NO_GPU ? cell_text(event->device.uuid)
                                         : cell_integer(event->device.physical),
        cell_integer_unless(event->device.physical, NO_GPU),
        cell_text(event->device.uuid),
        cell_text(event->detail),
    };
    const size_t detail = COUNT_OF(cells) - 1;
    const char *line = event->detail;
    for (const char *end; form == FORM_TABLE && line && (end = strchr(line, '\n'));
         line = end + 1) {
        cells[detail] = cell_text(text_copy(arena, line, (size_t)(end - line)));
        rows_add(rows, cells);
        for (size_t i = 0; i < detail; i++)
            cells[i] = cell_text(cells[i].kind == CELL_NULL ? NULL : "");
    }
    cells[detail] = cell_text(line);
    rows_add(rows, cells);
}

void report_event_history(struct arena *arena, const struct terminal *terminal,
                          struct history_format format, const struct event_rows *events)
{
    struct rows *rows = begin_list(arena, terminal, format, event_columns, "No events.");
    for (size_t i = count_shown(format, events->count); i-- && !ferror(terminal->file);)
        add_event(arena, rows, &events->items[i], format.form);
    end_list(rows, terminal, format, events->count);
}

static const struct column finding_columns[] = {
    {.name = "checked_at", .heading = "CHECKED"},
    {.name = "placement_id", .heading = "ID"},
    {.name = "host"},
    {.name = "physical", .heading = "GPU"},
    {.name = "uuid", .use = COLUMN_DATA_ONLY},
    {.name = "test"},
    {.name = "result"},
    {.name = "value"},
    {.name = "unit"},
    {.name = "detail"},
    {0},
};

static void add_finding(struct rows *rows, const struct finding_row *row)
{
    const struct finding *finding = &row->finding;
    enum style style = text_equal(finding->result, "failed") ? STYLE_BAD
                       : finding_is_remarkable(finding)      ? STYLE_WARNING
                                                             : STYLE_PLAIN;
    const struct output_cell cells[] = {
        cell_time(row->checked_at),
        cell_integer_unless(row->placement_id, 0),
        cell_text(row->device.host),
        cell_integer_unless(row->device.physical, NO_GPU),
        cell_text(row->device.uuid),
        cell_text(finding->test),
        cell_styled(cell_text(finding->result), style),
        finding->unit ? cell_real(finding->value) : cell_null(),
        cell_text(finding->unit),
        cell_text(finding->detail),
    };
    rows_add(rows, cells);
}

void report_finding_history(struct arena *arena, const struct terminal *terminal,
                            struct history_format format, const struct finding_rows *findings)
{
    struct rows *rows = begin_list(arena, terminal, format, finding_columns, "No checks.");
    for (size_t i = count_shown(format, findings->count); i-- && !ferror(terminal->file);)
        add_finding(rows, &findings->items[i]);
    end_list(rows, terminal, format, findings->count);
}

#include "report/audit/status.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/units.h"
#include "report/rows.h"

// Ten users each have a run among the first ten, and an 8-GPU machine still fits 24 lines.
enum { WIDEST_DEVICES = 40, MOST_TURNS_SHOWN = 10, MOST_USERS_NAMED = 3 };

static const char *const state_names[] = {
    [ROW_CHECKING] = "checking", [ROW_HELD] = "held",       [ROW_RUNNING] = "running",
    [ROW_WAITING] = "waiting",   [ROW_DRAINED] = "drained", [ROW_FAULTY] = "faulty",
    [ROW_BUSY] = "busy",
};

static const struct column columns[] = {
    {.name = "turn", .use = COLUMN_TABLE_ONLY},
    {.name = "id"},
    {.name = "name"},
    {.name = "user"},
    {.name = "state"},
    {.name = "gpus"},
    {.name = "wants", .use = COLUMN_TABLE_ONLY},
    {.name = "devices"},
    {.name = "since", .use = COLUMN_DATA_ONLY},
    {.name = "for", .use = COLUMN_TABLE_ONLY, .right = true},
    {.name = "expires_at", .use = COLUMN_DATA_ONLY},
    {.name = "left", .use = COLUMN_TABLE_ONLY, .right = true},
    {.name = "slurm_job_id", .heading = "SLURM JOB"},
    {.name = "detail"},
    {.name = "turn", .use = COLUMN_DATA_ONLY},
    {.name = "gpus_wanted", .use = COLUMN_DATA_ONLY},
    {0},
};

static void add_rows(struct arena *arena, struct rows *rows, enum form form,
                     const struct status_rows *lines, int64_t now)
{
    LIST_EACH (line, lines) {
        bool out_of_service = line->state == ROW_DRAINED || line->state == ROW_FAULTY;
        int64_t age = MAX(now - line->since, 0), left = line->expires_at - now;
        const char *devices = *line->devices ? line->devices : NULL;
        struct output_cell turn = cell_integer_unless((int64_t)line->turn, 0);
        struct output_cell wanted =
            line->wanted_shares ? cell_real((double)line->wanted_shares / WHOLE_GPU) : cell_null();
        const struct output_cell cells[] = {
            turn,
            cell_integer_unless(line->id, 0),
            cell_text(line->name),
            cell_text(line->user),
            cell_styled(cell_text(state_names[line->state]),
                        out_of_service ? STYLE_BAD : STYLE_PLAIN),
            (line->id && line->state != ROW_WAITING) || line->gpu_shares
                ? cell_real((double)line->gpu_shares / WHOLE_GPU)
                : cell_null(),
            wanted,
            cell_text(devices && form == FORM_TABLE
                          ? terminal_fit_list(arena, devices, WIDEST_DEVICES)
                          : devices),
            cell_time(line->since),
            cell_text(line->since ? units_duration(arena, age) : NULL),
            cell_time(line->expires_at),
            cell_text(line->expires_at ? units_duration(arena, MAX(left, 0)) : NULL),
            cell_text(line->allocation),
            cell_text(line->detail),
            turn,
            wanted,
        };
        rows_add(rows, cells);
    }
}

struct user_count {
    const char *user;
    size_t runs;
};

static int by_most_runs(const void *left, const void *right)
{
    const struct user_count *a = left, *b = right;
    return a->runs != b->runs ? (a->runs < b->runs) - (a->runs > b->runs)
                              : strcmp(a->user, b->user);
}

// "in all ann has 700, bo 298, others 2; -o csv lists all"
static const char *whose_runs(struct arena *arena, const struct status_rows *queue)
{
    struct map index = {0};
    LIST(struct user_count) users = {.items = NEW_ARRAY(arena, struct user_count, queue->count)};
    LIST_EACH (row, queue) {
        uint32_t user = map_add(arena, &index, row->user, strlen(row->user), users.count);
        if (user == users.count)
            users.items[users.count++].user = row->user;
        users.items[user].runs++;
    }
    qsort(users.items, users.count, sizeof *users.items, by_most_runs);
    struct text text = {.arena = arena};
    size_t rest = queue->count;
    for (size_t i = 0; i < MIN(users.count, MOST_USERS_NAMED); i++) {
        text_add_format(&text, i ? ", %s %zu" : "in all %s has %zu",
                        text_printable(arena, users.items[i].user), users.items[i].runs);
        rest -= users.items[i].runs;
    }
    if (rest)
        text_add_format(&text, ", others %zu", rest);
    text_add_string(&text, "; -o csv lists all");
    return text_string(&text);
}

// On a screen each part is a table of its own, so that many holds or runs cannot hide a drain.
void report_status(struct arena *arena, const struct terminal *terminal, enum form form,
                   const struct status_listing *status, int64_t now)
{
    const struct status_rows *parts[] = {&status->holders, &status->queue, &status->unavailable};
    const struct sheet sheets[] = {
        {columns, .empty = "Nothing is held."},
        {columns, MOST_TURNS_SHOWN, .more = whose_runs(arena, &status->queue)},
        {.columns = columns}};
    struct rows *rows = rows_begin(arena, terminal, form, sheets);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (i && form == FORM_TABLE && parts[i]->count) {
            rows_end(rows);
            terminal_write(terminal, STYLE_PLAIN, "\n");
            rows = rows_begin(arena, terminal, form, &sheets[i]);
        }
        add_rows(arena, rows, form, parts[i], now);
    }
    rows_end(rows);
}

#include "store/history.h"

#include "store/private/device_search.h"
#include "store/private/hold_state.h"
#include "store/private/placement_row.h"

// A placement of span n lasted under 2^n, so if it was held at ?1 it began no earlier than that.
#define HELD_IN_PERIOD                                                                   \
    " p.id IN (SELECT id FROM hold UNION ALL SELECT id FROM number CROSS JOIN placement" \
    " WHERE n < 49 AND span = n AND created_at BETWEEN ?1 - (1 << n) AND ?2) AND"

// A search by device turns most placements down, so it reads only what it needs of each.
#define SELECT_CANDIDATES "SELECT p.id, host_list, spares FROM placement p"

#define FINISHED \
    " AND (SELECT outcome FROM attempt WHERE run = p.run AND number = p.attempt) = 'finished'"

static sqlite3_stmt *query_placements(struct store *store, const char *select,
                                      const struct filter *filter)
{
    bool timed = filter->since > 0 || filter->until < END_OF_TIME;
    const char *text = text_format(
        store->arena,
        "%s WHERE%s created_at <= ?2 AND coalesce(p.ended_at, ?2) >= ?1%s%s%s%s ORDER BY p.id DESC",
        select, timed ? HELD_IN_PERIOD : "", filter->name ? " AND p.name = ?3" : "",
        filter->user ? " AND p.user = ?4" : "", filter->only_good_runs ? FINISHED : "",
        filter->without_examples ? " AND is_example IS NULL" : "");
    return SQL_QUERY(store, text, sql_integer(filter->since), sql_integer(filter->until),
                     sql_text(filter->name), sql_text(filter->user));
}

bool store_list_placements(struct store *store, const struct filter *filter,
                           struct placement_rows *rows, struct error *error)
{
    *rows = (struct placement_rows){0};
    struct device_search *search =
        device_filter_is_set(&filter->devices) ? device_search_new(store, &filter->devices) : NULL;
    const char *select = search                 ? SELECT_CANDIDATES
                         : filter->without_runs ? SELECT_PLACEMENTS_WITHOUT_RUNS
                                                : SELECT_PLACEMENTS;
    sqlite3_stmt *query = query_placements(store, select, filter);
    while (!filter_is_met(filter, rows->count) && sql_next(store, query)) {
        int64_t id = sql_integer_at(query, 0);
        if (hold_has_ended(store, id) && hold_changed(store, id)->ended_at < filter->since)
            continue;
        struct placement_row row;
        if (!search)
            LIST_ADD(store->arena, rows, placement_row_at(store, query));
        else if (device_search_matches(search, id, sql_integer_at(query, 1),
                                       sql_integer_at(query, 2)) &&
                 placement_row_read(store, id, &row))
            LIST_ADD(store->arena, rows, row);
    }
    return sql_succeeded(store, error);
}

bool store_read_task_devices(struct store *store, int64_t id, const char *task,
                             struct device_refs *devices, struct error *error)
{
    *devices = (struct device_refs){0};
    if (!task)
        return true;
    sqlite3_stmt *query = SQL_QUERY(store,
                                    "SELECT host, uuid, physical FROM assignments"
                                    " WHERE placement_id = ? AND instr(device, ? || '/') = 1",
                                    sql_integer(id), sql_text(task));
    while (sql_next(store, query))
        LIST_ADD(store->arena, devices, sql_device_at(store, query, 0));
    return sql_succeeded(store, error);
}

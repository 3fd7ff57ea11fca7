#include "store/silent_runs.h"

#include "store/private/hold_state.h"
#include "store/private/runs.h"

// A run that lives says so every minute.
enum { LONGEST_SILENCE = 90 * SECOND };

bool store_list_silent_runs(struct store *store, struct silent_runs *runs, struct error *error)
{
    *runs = (struct silent_runs){0};
    sqlite3_stmt *query = SQL_QUERY(
        store,
        "SELECT id, placement, identity FROM run"
        " WHERE identity NOT NULL AND seen_at < ? AND machine <> ? AND allocation IS NULL",
        sql_integer(store->now - LONGEST_SILENCE), sql_text(store->setup.machine));
    while (sql_next(store, query))
        LIST_ADD(store->arena, runs,
                 (struct silent_run){sql_integer_at(query, 0), sql_integer_at(query, 1),
                                     sql_text_at(store, query, 2)});
    return sql_succeeded(store, error);
}

bool store_abandon_silent_run(struct store *store, const struct silent_run *run,
                              struct error *error)
{
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT seen_at, held_plan FROM run JOIN hold ON hold.id = placement"
                  " WHERE run.id = ? AND placement = ? AND identity NOT NULL AND seen_at < ?",
                  sql_integer(run->id), sql_integer(run->placement_id),
                  sql_integer(store->now - LONGEST_SILENCE));
    if (!sql_next(store, query))
        return sql_succeeded(store, error);
    struct dead_run dead = {run->id, sql_integer_at(query, 0)};
    bool is_held_plan = sql_integer_at(query, 1);
    sqlite3_reset(query);
    runs_abandon(store, &dead);
    if (is_held_plan)
        hold_make_idle(store, run->placement_id);
    else
        hold_end(store, run->placement_id, dead.seen_at, "abandoned", NULL);
    return sql_succeeded(store, error);
}

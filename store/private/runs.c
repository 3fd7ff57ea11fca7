#include "store/private/runs.h"

int64_t runs_next_id(struct store *store)
{
    const char *last = "SELECT max(coalesce((SELECT max(id) FROM placement), 0),"
                       " coalesce((SELECT max(id) FROM run), 0))";
    return sql_first_integer(store, sql_query(store, last, NULL, 0)) + 1;
}

int64_t runs_start_attempt(struct store *store, int64_t run, int64_t placement, const char *name,
                           const char *identity, const char *command)
{
    struct sql_value id = sql_integer(run), now = sql_integer(store->now);
    int64_t number = 0;
    if (run == placement) {
        SQL_RUN(store,
                "INSERT INTO run(id, name, user, allocation, accepted_at, identity, command)"
                " VALUES(?,?,?,?,?,?,?)",
                id, sql_text(name), sql_text(store->setup.user), sql_text(store->setup.allocation),
                now, sql_text(identity), sql_text(command));
    } else {
        SQL_RUN(store, "UPDATE run SET identity = ?, ended_at = NULL WHERE id = ?",
                sql_text(identity), id);
        number = sql_first_integer(
            store, SQL_QUERY(store, "SELECT count(*) FROM attempt WHERE run = ?", id));
    }
    SQL_RUN(store, "INSERT INTO attempt(run, number, placement, started_at) VALUES(?,?,?,?)", id,
            sql_integer(number), sql_integer(placement), now);
    return number;
}

static void end_run(struct store *store, int64_t run)
{
    SQL_RUN(store, "UPDATE run SET identity = NULL, ended_at = ? WHERE id = ?",
            sql_integer(store->now), sql_integer(run));
}

void runs_finish(struct store *store, int64_t placement, int exit_status,
                 const char *first_failed_task)
{
    sqlite3_stmt *query =
        SQL_QUERY(store, "SELECT run, attempt FROM placement WHERE id = ?", sql_integer(placement));
    if (!sql_next(store, query))
        return;
    int64_t run = sql_integer_at(query, 0), number = sql_integer_at(query, 1);
    sqlite3_reset(query);
    SQL_RUN(store,
            "UPDATE attempt SET ended_at = ?, outcome = ?, exit_status = ?, first_failed_task = ?"
            " WHERE run = ? AND number = ?",
            sql_integer(store->now), sql_text(exit_status ? "failed" : "finished"),
            sql_integer(exit_status), sql_text(first_failed_task), sql_integer(run),
            sql_integer(number));
    end_run(store, run);
}

void runs_abandon(struct store *store, int64_t run)
{
    SQL_RUN(store,
            "UPDATE attempt SET ended_at = ?, outcome = 'abandoned'"
            " WHERE run = ? AND outcome IS NULL",
            sql_integer(store->now), sql_integer(run));
    end_run(store, run);
}

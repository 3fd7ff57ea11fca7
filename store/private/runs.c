#include "store/private/runs.h"

#include <inttypes.h>

int64_t runs_next_id(struct store *store)
{
    const char *last = "SELECT max(coalesce((SELECT max(id) FROM placement), 0),"
                       " coalesce((SELECT max(id) FROM run), 0))";
    return sql_first_integer(store, sql_query(store, last, NULL, 0)) + 1;
}

bool runs_choose_ids(struct store *store, const char *name, int64_t *run, int64_t *placement,
                     struct error *error)
{
    *placement = runs_next_id(store);
    sqlite3_stmt *query = SQL_QUERY(store,
                                    "SELECT outcome IS 'cancelled' OR cancelled_by NOT NULL, "
                                    "placement FROM run WHERE id = ? AND name = ? AND user = ?",
                                    sql_integer(*run), sql_text(name), sql_text(store->setup.user));
    // A run is also new to a store that has been restored from a backup.
    if (!sql_next(store, query)) {
        *run = *placement;
        return sql_succeeded(store, error);
    }
    bool is_cancelled = sql_integer_at(query, 0);
    if (!sql_integer_at(query, 1))
        *placement = *run;
    sqlite3_reset(query);
    return !is_cancelled ||
           error_fail(error, STATUS_INPUT, "run %" PRId64 " has been cancelled", *run);
}

void runs_make_live(struct store *store, int64_t run, int64_t placement, const char *name,
                    const char *identity, const char *command)
{
    SQL_RUN(store,
            "UPDATE run SET identity = ?, waiter = NULL, ended_at = NULL, outcome = NULL,"
            " exit_status = NULL, reason = NULL, started_at = coalesce(started_at, ?),"
            " placement = ? WHERE id = ?",
            sql_text(identity), sql_integer(store->now), sql_integer(placement), sql_integer(run));
    if (!store->failure && !sqlite3_changes(store->db))
        SQL_RUN(store,
                "INSERT INTO run(id, name, user, allocation, machine, accepted_at, started_at,"
                " identity, command, placement) VALUES(?1,?2,?3,?4,?5,?6,?6,?7,?8,?1)",
                sql_integer(run), sql_text(name), sql_text(store->setup.user),
                sql_text(store->setup.allocation), sql_text(store->setup.machine),
                sql_integer(store->now), sql_text(identity), sql_text(command));
}

static int64_t count_attempts(struct store *store, int64_t run)
{
    const char *text = "SELECT max(number) + 1 FROM attempt WHERE run = ?";
    return sql_first_integer(store, SQL_QUERY(store, text, sql_integer(run)));
}

int64_t runs_add_attempt(struct store *store, int64_t run, int64_t placement)
{
    int64_t number = count_attempts(store, run);
    SQL_RUN(store, "INSERT INTO attempt(run, number, placement, started_at) VALUES(?,?,?,?)",
            sql_integer(run), sql_integer(number), sql_integer(placement), sql_integer(store->now));
    runs_note_alive(store, run);
    return number;
}

int64_t runs_move_attempt(struct store *store, int64_t run, int64_t from, int64_t placement)
{
    SQL_RUN(store, "DELETE FROM attempt WHERE run = ? AND number = ?", sql_integer(run),
            sql_integer(count_attempts(store, run) - 1));
    SQL_RUN(store,
            "UPDATE placement SET attempt = (SELECT max(number) FROM attempt"
            " WHERE run = ?1 AND placement = ?2) WHERE id = ?2",
            sql_integer(run), sql_integer(from));
    return runs_add_attempt(store, run, placement);
}

void runs_note_alive(struct store *store, int64_t run)
{
    SQL_RUN(store, "UPDATE run SET seen_at = ? WHERE id = ?", sql_integer(store->now),
            sql_integer(run));
}

struct sql_value runs_exit_status(int exit_status)
{
    return exit_status == NO_EXIT_STATUS ? sql_null() : sql_integer(exit_status);
}

void runs_end(struct store *store, int64_t run, int64_t at, enum run_state state, int exit_status)
{
    SQL_RUN(store,
            "UPDATE run SET identity = NULL, waiter = NULL, ended_at = ?, outcome = ?,"
            " exit_status = ? WHERE id = ?",
            sql_integer(at), sql_text(run_state_name(state)), runs_exit_status(exit_status),
            sql_integer(run));
}

bool runs_is_cancelled(struct store *store, int64_t run)
{
    const char *text = "SELECT cancelled_by NOT NULL FROM run WHERE id = ?";
    return sql_first_integer(store, SQL_QUERY(store, text, sql_integer(run)));
}

bool runs_end_waiting(struct store *store, int64_t run, enum run_state state, int exit_status,
                      const char *reason)
{
    SQL_RUN(store, "UPDATE run SET reason = ? WHERE id = ? AND waiter NOT NULL", sql_text(reason),
            sql_integer(run));
    if (store->failure || !sqlite3_changes(store->db))
        return false;
    runs_end(store, run, store->now, state, exit_status);
    return true;
}

void runs_abandon_waiting(struct store *store, const char *waiter)
{
    SQL_RUN(store,
            "UPDATE run SET waiter = NULL, ended_at = ?, outcome = 'abandoned',"
            " reason = '" DIED_WAITING "' WHERE waiter = ?",
            sql_integer(store->now), sql_text(waiter));
}

struct attempt_end runs_end_of_dead(struct store *store, int64_t run)
{
    if (runs_is_cancelled(store, run))
        return (struct attempt_end){.outcome = ATTEMPT_CANCELLED, CANCELLED_EXIT_STATUS};
    return (struct attempt_end){ATTEMPT_FAILED, NO_EXIT_STATUS, .evidence = DIED_UNRECORDED};
}

void runs_abandon(struct store *store, const struct dead_run *run)
{
    struct attempt_end end = runs_end_of_dead(store, run->id);
    SQL_RUN(store,
            "UPDATE attempt SET ended_at = max(?, started_at), outcome = ?, exit_status = ?,"
            " evidence = ? WHERE run = ? AND outcome IS NULL",
            sql_integer(run->seen_at), sql_text(attempt_outcome_name(end.outcome)),
            runs_exit_status(end.exit_status), sql_text(end.evidence), sql_integer(run->id));
    runs_end(store, run->id, run->seen_at,
             end.outcome == ATTEMPT_CANCELLED ? RUN_WAS_CANCELLED : RUN_WAS_ABANDONED,
             end.exit_status);
}

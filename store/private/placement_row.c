#include "store/private/placement_row.h"

#include "store/private/hold_state.h"

struct placement_row placement_row_at(struct store *store, sqlite3_stmt *query)
{
    struct placement_row row = {
        .id = sql_integer_at(query, 0),
        .replaced_id = sql_integer_at(query, 1),
        .name = sql_text_at(store, query, 2),
        .user = sql_text_at(store, query, 3),
        .allocation = sql_text_at(store, query, 4),
        .created_ms = sql_integer_at(query, 5),
        .expires_at = sql_integer_at(query, 6) / SECOND,
        .ended_ms = sql_integer_at(query, 7),
        .end_reason = sql_text_at(store, query, 8),
        .cost = (uint64_t)sql_integer_at(query, 9),
        .ranks = (uint32_t)sql_integer_at(query, 10),
        .hosts = (uint32_t)sql_integer_at(query, 11),
        .gpu_shares = (uint64_t)sql_integer_at(query, 12),
        .is_held_plan = sql_integer_at(query, 13),
        .running = sql_integer_at(query, 14) && !run_found_dead(store, sql_integer_at(query, 23)),
        .command = sql_text_at(store, query, 15),
        .first_failed_task = sql_text_at(store, query, 16),
        .exit_status = (int)sql_integer_or(query, 17, NO_EXIT_STATUS),
        .request_id = sql_integer_at(query, 18),
        .cluster_id = sql_integer_at(query, 19),
        .machine = sql_text_at(store, query, 20),
        .visibility = sql_text_at(store, query, 21),
        .version = sql_text_at(store, query, 22),
        .machine_id = sql_text_at(store, query, 24),
        .run_id = sql_integer_at(query, 23),
        .attempt = (uint32_t)sql_integer_at(query, 25),
        .spares = (uint32_t)sql_integer_at(query, 26),
        .outcome = sql_text_at(store, query, 27),
        .is_example = sql_integer_at(query, 28),
    };
    // The run of a placement that was replaced has gone on without it.
    row.running &= !text_equal(row.end_reason, "replaced");
    const struct hold_change *change = hold_changed(store, row.id);
    if (change && change->end_reason) {
        row.ended_ms = change->ended_at;
        row.end_reason = change->end_reason;
    }
    row.created_at = row.created_ms / SECOND;
    row.ended_at = row.ended_ms / SECOND;
    return row;
}

int64_t placement_first_id(struct store *store, int64_t id)
{
    const char *text = "SELECT coalesce(first_id, id) FROM placement WHERE id = ?";
    return id ? sql_first_integer(store, SQL_QUERY(store, text, sql_integer(id))) : 0;
}

bool placement_row_read(struct store *store, int64_t id, struct placement_row *row)
{
    sqlite3_stmt *query = SQL_QUERY(store, SELECT_PLACEMENTS " WHERE p.id = ?", sql_integer(id));
    if (!sql_next(store, query))
        return false;
    *row = placement_row_at(store, query);
    sqlite3_reset(query);
    return true;
}

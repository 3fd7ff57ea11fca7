#include "store/attempts.h"

#include <inttypes.h>

#include "store/held_plans.h"
#include "store/private/events.h"
#include "store/private/hold_state.h"
#include "store/private/runs.h"
#include "store/private/schema.h"

static struct attempt_id attempt_on(struct store *store, int64_t placement)
{
    sqlite3_stmt *query =
        SQL_QUERY(store, "SELECT run, attempt FROM placement WHERE id = ?", sql_integer(placement));
    if (!sql_next(store, query))
        return (struct attempt_id){0};
    struct attempt_id attempt = {sql_integer_at(query, 0), sql_integer_at(query, 1)};
    sqlite3_reset(query);
    return attempt;
}

static bool is_still_recorded(struct store *store, int64_t placement, struct error *error)
{
    if (placement != store->recorded_id ||
        store_placement_state(store, placement, store->recorded_at) != RECORD_UNKNOWN)
        return true;
    return sql_succeeded(store, error) &&
           error_fail(error, STATUS_SYSTEM,
                      "the store \"%s\" has lost this run's placement, as when an earlier "
                      "backup is restored",
                      store->setup.path);
}

static struct sql_value gpu_of(struct device_ref device)
{
    return device.host && device.physical != NO_GPU ? sql_integer(device.physical) : sql_null();
}

// Only once for each attempt and host, since an end may be recorded again.
static void add_blame_event(struct store *store, int64_t placement, struct attempt_id attempt,
                            const struct attempt_end *end)
{
    sqlite3_stmt *query = SQL_QUERY(store,
                                    "SELECT name FROM attempt JOIN run ON id = run"
                                    " WHERE run = ? AND number = ? AND blamed_host IS NOT ?",
                                    sql_integer(attempt.run), sql_integer(attempt.number),
                                    sql_text(end->blamed.host));
    if (!sql_next(store, query))
        return;
    struct event_row event = {"blamed", placement, sql_text_at(store, query, 0), end->evidence,
                              .device = end->blamed};
    sqlite3_reset(query);
    events_add(store, store->now, event);
}

bool store_end_attempt(struct store *store, int64_t placement, const struct attempt_end *end,
                       struct error *error)
{
    if (!is_still_recorded(store, placement, error))
        return false;
    struct attempt_id attempt = attempt_on(store, placement);
    if (end->blamed.host)
        add_blame_event(store, placement, attempt, end);
    SQL_RUN(store,
            "UPDATE attempt SET ended_at = coalesce(ended_at, ?), outcome = ?, exit_status = ?,"
            " first_failed_task = ?, blamed_host = ?, blamed_physical = ?, blamed_uuid = ?,"
            " suspected_host = ?, suspected_physical = ?, suspected_uuid = ?, evidence = ?,"
            " last_lines = ? WHERE run = ? AND number = ?",
            sql_integer(store->now), sql_text(attempt_outcome_name(end->outcome)),
            runs_exit_status(end->exit_status),
            sql_text(end->outcome == ATTEMPT_CANCELLED ? NULL : end->first_failed_task),
            sql_text(end->blamed.host), gpu_of(end->blamed), sql_text(end->blamed.uuid),
            sql_text(end->suspected.host), gpu_of(end->suspected), sql_text(end->suspected.uuid),
            sql_text(end->evidence), sql_text(end->last_lines), sql_integer(attempt.run),
            sql_integer(attempt.number));
    runs_note_alive(store, attempt.run);
    return sql_succeeded(store, error);
}

bool store_start_attempt(struct store *store, int64_t placement, uint32_t *number,
                         struct error *error)
{
    *number = (uint32_t)runs_add_attempt(store, attempt_on(store, placement).run, placement);
    SQL_RUN(store, "UPDATE placement SET attempt = ? WHERE id = ?", sql_integer(*number),
            sql_integer(placement));
    return sql_succeeded(store, error);
}

bool store_require_running(struct store *store, int64_t placement, struct error *error)
{
    if (!is_still_recorded(store, placement, error))
        return false;
    const char *text = "SELECT 1 FROM hold WHERE id = ? AND state = 'running'";
    bool runs = sql_first_integer(store, SQL_QUERY(store, text, sql_integer(placement))) &&
                !hold_changed(store, placement);
    return sql_succeeded(store, error) &&
           (runs || error_fail(error, STATUS_INPUT,
                               "placement %" PRId64 " has been released, so its run cannot go on",
                               placement));
}

static const char *detail_of(struct arena *arena, const struct attempt_end *end)
{
    const char *task = end->outcome == ATTEMPT_CANCELLED ? NULL : end->first_failed_task;
    bool is_plain = end->outcome == ATTEMPT_FINISHED || end->outcome == ATTEMPT_FAILED;
    return text_format(arena, "%s%sexit status %d%s%s",
                       is_plain ? "" : attempt_outcome_words(end->outcome), is_plain ? "" : ", ",
                       end->exit_status, task ? " from " : "", task ? task : "");
}

// Tasks that `cancel` has stopped have not failed, whatever their status.
static const struct attempt_end *end_after_cancel(struct store *store, int64_t run,
                                                  const struct attempt_end *end)
{
    if (end->outcome == ATTEMPT_FINISHED || !runs_is_cancelled(store, run))
        return end;
    struct attempt_end *cancelled = COPY_ARRAY(store->arena, end, 1);
    cancelled->outcome = ATTEMPT_CANCELLED;
    return cancelled;
}

bool store_end_run(struct store *store, int64_t id, const struct attempt_end *end,
                   struct error *error)
{
    end = end_after_cancel(store, attempt_on(store, id).run, end);
    if (!store_end_attempt(store, id, end, error))
        return false;
    runs_end(store, attempt_on(store, id).run, store->now, (enum run_state)end->outcome,
             end->exit_status);
    const char *detail = detail_of(store->arena, end);

    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT p.name, ended_at IS NULL AND NOT held_plan, h.expires_at"
                  " FROM placement p LEFT JOIN hold h USING(id) WHERE p.id = ?",
                  sql_integer(id));
    if (!sql_next(store, query))
        return sql_succeeded(store, error);
    const char *name = sql_text_at(store, query, 0);
    bool ends_with_run = sql_integer_at(query, 1);
    int64_t expires_at = sql_integer_at(query, 2);
    sqlite3_reset(query);
    if (ends_with_run) {
        hold_end(store, id, store->now, "finished", detail);
        return sql_succeeded(store, error);
    }
    events_add(
        store, store->now,
        (struct event_row){.kind = "finished", .placement_id = id, .name = name, .detail = detail});
    hold_make_idle(store, id);
    if (hold_is_overdue(store, expires_at))
        hold_end(store, id, store->now, "expired", NULL);
    return sql_succeeded(store, error);
}

bool store_keep_run_alive(struct store *store, int64_t placement)
{
    struct arena scratch = {0};
    struct error error = {.arena = &scratch};
    store->is_in_a_hurry = true;
    bool written = store_begin_writing(store, &error);
    if (written) {
        runs_note_alive(store, attempt_on(store, placement).run);
        written = store_commit(store, &error);
    }
    store->is_in_a_hurry = false;
    arena_free(&scratch);
    return written;
}

static struct attempt attempt_at(struct store *store, sqlite3_stmt *query)
{
    struct attempt attempt = {.number = (uint32_t)sql_integer_at(query, 0),
                              .placement_id = sql_integer_at(query, 1),
                              .started_at = sql_integer_at(query, 2) / SECOND,
                              .ended_at = sql_integer_at(query, 3) / SECOND};
    const char *outcome = sql_peek_text(store, query, 4);
    if (outcome) {
        attempt.has_ended = true;
        attempt.end = (struct attempt_end){attempt_outcome_named(outcome),
                                           (int)sql_integer_or(query, 5, NO_EXIT_STATUS),
                                           .first_failed_task = sql_text_at(store, query, 6),
                                           .blamed = sql_device_at(store, query, 7),
                                           .suspected = sql_device_at(store, query, 10),
                                           .evidence = sql_text_at(store, query, 13),
                                           .last_lines = sql_text_at(store, query, 14)};
    }
    return attempt;
}

static uint32_t count_sound_devices(struct store *store, int64_t run, const struct attempt *attempt)
{
    const char *text = "SELECT count(*) FROM (SELECT DISTINCT host, physical FROM device_check"
                       " WHERE placement = ?1 AND verdict = 'passed' AND at > (SELECT started_at"
                       " FROM attempt WHERE run = ?2 AND number = ?3) AND host NOT IN"
                       " (SELECT host FROM spare WHERE placement = ?1))";
    return (uint32_t)sql_first_integer(store,
                                       SQL_QUERY(store, text, sql_integer(attempt->placement_id),
                                                 sql_integer(run), sql_integer(attempt->number)));
}

bool store_read_attempts(struct store *store, int64_t run, struct attempts *attempts,
                         struct error *error)
{
    *attempts = (struct attempts){0};
    sqlite3_stmt *query = SQL_QUERY(
        store,
        "SELECT number, placement, started_at, ended_at, outcome, exit_status, first_failed_task,"
        " blamed_host, blamed_uuid, blamed_physical, suspected_host, suspected_uuid,"
        " suspected_physical, evidence, last_lines FROM attempt WHERE run = ? ORDER BY number",
        sql_integer(run));
    const struct dead_run *dead = run_found_dead(store, run);
    while (sql_next(store, query)) {
        struct attempt attempt = attempt_at(store, query);
        if (dead && !attempt.has_ended) {
            attempt.has_ended = true;
            attempt.ended_at = dead->seen_at / SECOND;
            attempt.end = runs_end_of_dead(store, run);
        }
        LIST_ADD(store->arena, attempts, attempt);
    }
    LIST_EACH (attempt, attempts)
        if (attempt_has_failed(attempt) && (attempt == attempts->items + attempts->count - 1 ||
                                            attempt[1].placement_id != attempt->placement_id))
            attempt->devices_found_sound = count_sound_devices(store, run, attempt);
    return sql_succeeded(store, error);
}

bool store_list_run_placements(struct store *store, int64_t run, struct placement_ids *ids,
                               struct error *error)
{
    *ids = (struct placement_ids){0};
    sqlite3_stmt *query = SQL_QUERY(
        store, "SELECT DISTINCT placement FROM attempt WHERE run = ? ORDER BY 1", sql_integer(run));
    while (sql_next(store, query))
        LIST_ADD(store->arena, ids, sql_integer_at(query, 0));
    return sql_succeeded(store, error);
}

bool store_read_faulty_hosts(struct store *store, int64_t seconds, struct strings *hosts,
                             struct error *error)
{
    *hosts = (struct strings){0};
    sqlite3_stmt *query =
        SQL_QUERY(store, "SELECT host FROM event WHERE (" IS_OF_A_FAULT ") AND at > ?",
                  sql_integer(store->now - seconds * SECOND));
    while (sql_next(store, query))
        if (sql_peek_text(store, query, 0))
            LIST_ADD(store->arena, hosts, sql_text_at(store, query, 0));
    return sql_succeeded(store, error);
}

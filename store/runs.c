#include "store/runs.h"

#include <inttypes.h>

#include "store/private/device_search.h"
#include "store/private/events.h"
#include "store/private/hold_state.h"
#include "store/private/placement_row.h"
#include "store/private/refs.h"
#include "store/private/runs.h"
#include "store/private/schema.h"

// clang-format off
#define SELECT_RUNS \
    "SELECT id, name, user, " JOB_ID_OF("allocation") ", machine, identity, waiter, command, log," \
    " sweep, line, accepted_at, started_at, ended_at, outcome, exit_status, reason, placement," \
    " cancelled_by FROM run WHERE "
#define IS_LIVE \
    "id IN (SELECT id FROM run WHERE identity NOT NULL" \
    " UNION ALL SELECT id FROM run WHERE waiter NOT NULL)"
// clang-format on

bool store_accept_run(struct store *store, struct run_row *run, struct error *error)
{
    int64_t id = runs_next_id(store), sweep = run->line && !run->sweep ? id : run->sweep;
    const struct store_setup *setup = &store->setup;
    SQL_RUN(store,
            "INSERT INTO run(id, name, user, allocation, machine, accepted_at, waiter, command,"
            " sweep, line) VALUES(?,?,?,?,?,?,?,?,?,?)",
            sql_integer(id), sql_text(run->name), sql_text(setup->user),
            sql_text(setup->allocation), sql_text(setup->machine), sql_integer(store->now),
            sql_text(run->identity), sql_text(run->command), sql_optional(sweep),
            sql_optional(run->line));
    if (!sql_succeeded(store, error))
        return false;
    *run = (struct run_row){.id = id,
                            .name = run->name,
                            .user = setup->user,
                            .host = setup->machine,
                            .identity = run->identity,
                            .command = run->command,
                            .sweep = sweep,
                            .line = run->line,
                            .accepted_at = store->now / SECOND,
                            .state = RUN_IS_WAITING,
                            .exit_status = NO_EXIT_STATUS};
    return true;
}

bool store_set_run_log(struct store *store, int64_t id, const char *path, struct error *error)
{
    SQL_RUN(store, "UPDATE run SET log = ? WHERE id = ?", sql_text(path), sql_integer(id));
    return sql_succeeded(store, error);
}

bool store_end_waiting_run(struct store *store, int64_t id, enum run_state state, int exit_status,
                           const char *reason, bool *was_waiting, struct error *error)
{
    bool ended = runs_end_waiting(store, id, state, exit_status, reason);
    if (was_waiting)
        *was_waiting = ended;
    return sql_succeeded(store, error);
}

bool store_cancel_run(struct store *store, int64_t id, struct error *error)
{
    struct run_row run;
    if (!store_read_run(store, id, &run, error))
        return false;
    if (!run_is_live(&run) || run.cancelled_by)
        return true;
    SQL_RUN(store, "UPDATE run SET cancelled_by = ? WHERE id = ?", sql_text(store->setup.user),
            sql_integer(id));
    runs_end_waiting(store, id, RUN_WAS_CANCELLED, CANCELLED_EXIT_STATUS, NULL);
    // Taking one's own runs out of the queue concerns nobody else, and a sweep has thousands.
    if (run.placement_id || !text_equal(run.user, store->setup.user))
        events_add(store, store->now,
                   (struct event_row){
                       "cancelled", run.placement_id, run.name,
                       .detail = text_format(store->arena, "run %" PRId64 " of %s", id, run.user)});
    return sql_succeeded(store, error);
}

bool store_let_run_wait_again(struct store *store, int64_t id, const char *identity,
                              struct error *error)
{
    SQL_RUN(store,
            "UPDATE run SET identity = NULL, waiter = ?, ended_at = NULL, outcome = NULL,"
            " exit_status = NULL WHERE id = ? AND cancelled_by IS NULL",
            sql_text(identity), sql_integer(id));
    return sql_succeeded(store, error);
}

static struct run_row run_at(struct store *store, sqlite3_stmt *query)
{
    const char *identity = sql_text_at(store, query, 5), *waiter = sql_text_at(store, query, 6);
    struct run_row run = {
        .id = sql_integer_at(query, 0),
        .name = sql_text_at(store, query, 1),
        .user = sql_text_at(store, query, 2),
        .allocation = sql_text_at(store, query, 3),
        .host = sql_text_at(store, query, 4),
        .identity = waiter ? waiter : identity,
        .command = sql_text_at(store, query, 7),
        .log_path = sql_text_at(store, query, 8),
        .sweep = sql_integer_at(query, 9),
        .line = (uint32_t)sql_integer_at(query, 10),
        .accepted_at = sql_integer_at(query, 11) / SECOND,
        .started_at = sql_integer_at(query, 12) / SECOND,
        .ended_at = sql_integer_at(query, 13) / SECOND,
        .state = waiter     ? RUN_IS_WAITING
                 : identity ? RUN_IS_RUNNING
                            : run_state_named(sql_peek_text(store, query, 14)),
        .exit_status = (int)sql_integer_or(query, 15, NO_EXIT_STATUS),
        .reason = sql_text_at(store, query, 16),
        .placement_id = sql_integer_at(query, 17),
        .cancelled_by = sql_text_at(store, query, 18),
    };
    const struct dead_run *dead = run_found_dead(store, run.id);
    if (dead || (waiter && waiter_has_died(store, waiter))) {
        run.state = run.cancelled_by ? RUN_WAS_CANCELLED : RUN_WAS_ABANDONED;
        run.exit_status = run.cancelled_by ? CANCELLED_EXIT_STATUS : NO_EXIT_STATUS;
        run.identity = NULL;
        run.ended_at = (dead ? dead->seen_at : store->now) / SECOND;
        run.reason = dead ? NULL : DIED_WAITING;
    }
    return run;
}

bool store_read_run(struct store *store, int64_t id, struct run_row *run, struct error *error)
{
    sqlite3_stmt *query = SQL_QUERY(store, SELECT_RUNS "id = ?", sql_integer(id));
    *run = sql_next(store, query) ? run_at(store, query) : (struct run_row){0};
    sqlite3_reset(query);
    return sql_succeeded(store, error);
}

static void add_live_runs_named(struct store *store, const char *name, struct run_rows *runs)
{
    // The + keeps SQLite from reading all past runs of the name.
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  SELECT_RUNS IS_LIVE
                  " AND +name = ?1 AND user = ?2"
                  " AND (?3 IS NULL OR allocation IS NULL OR allocation = ?3) ORDER BY id",
                  sql_text(name), sql_text(store->setup.user), sql_text(store->setup.allocation));
    while (sql_next(store, query)) {
        struct run_row run = run_at(store, query);
        if (run_is_live(&run))
            LIST_ADD(store->arena, runs, run);
    }
}

static bool explain_no_run(struct store *store, const char *ref, struct error *error)
{
    struct placement_row row;
    if (!placement_row_read(store, ref_find_placement(store, ref), &row))
        return sql_succeeded(store, error) && ref_explain_unknown(store, ref, "run", error);
    error_fail(error, STATUS_INPUT, "placement %" PRId64 " (%s) is a plan, and has had no run",
               row.id, row.name);
    return row.ended_at ? error_help(error, "`dpengine history --runs` lists the runs")
                        : error_help(error, "`dpengine release %" PRId64 "` ends its hold", row.id);
}

bool store_find_newest_run(struct store *store, const char *ref, struct run_row *run,
                           struct error *error)
{
    const char *text = "SELECT coalesce((SELECT run FROM placement WHERE id = ?1), ?1)";
    int64_t id = ref_as_id(ref);
    id = id ? sql_first_integer(store, SQL_QUERY(store, text, sql_integer(id)))
            : ref_find_newest_run(store, ref);
    return store_read_run(store, id, run, error) && (run->id || explain_no_run(store, ref, error));
}

bool store_find_runs(struct store *store, const char *ref, struct run_rows *runs,
                     struct error *error)
{
    size_t before = runs->count;
    if (!ref_as_id(ref))
        add_live_runs_named(store, ref, runs);
    if (runs->count > before)
        return sql_succeeded(store, error);
    struct run_row run;
    if (!store_find_newest_run(store, ref, &run, error))
        return false;
    struct run_rows found = {&run, 1, 1};
    if (run.sweep && !ref_as_id(ref) &&
        !store_list_runs(store, NULL, (struct run_selection){.sweep = run.sweep}, &found, error))
        return false;
    for (size_t i = found.count; i-- > 0;)
        LIST_ADD(store->arena, runs, found.items[i]);
    return true;
}

static bool used_devices(struct store *store, struct device_search *search, int64_t run)
{
    sqlite3_stmt *query = SQL_QUERY(store,
                                    "SELECT id, host_list, spares FROM placement"
                                    " WHERE id IN (SELECT placement FROM attempt WHERE run = ?)",
                                    sql_integer(run));
    bool used = false;
    while (!used && sql_next(store, query))
        used = device_search_matches(search, sql_integer_at(query, 0), sql_integer_at(query, 1),
                                     sql_integer_at(query, 2));
    sqlite3_reset(query);
    return used;
}

bool store_list_runs(struct store *store, const struct filter *filter,
                     struct run_selection selection, struct run_rows *runs, struct error *error)
{
    const struct filter all = FILTER_ALL;
    filter = filter ? filter : &all;
    *runs = (struct run_rows){0};
    // A run that its row calls live may turn out to be abandoned, which is a failure.
    const char *states = selection.only_live       ? " AND " IS_LIVE
                         : selection.only_failures ? " AND (" IS_A_FAILURE " OR outcome IS NULL)"
                                                   : "";
    const char *text = text_format(
        store->arena,
        SELECT_RUNS "accepted_at <= ?2 AND coalesce(ended_at, ?2) >= ?1%s%s%s%s ORDER BY id DESC",
        filter->name ? " AND name = ?3" : "", filter->user ? " AND user = ?4" : "",
        selection.sweep ? " AND sweep = ?5" : "", states);
    sqlite3_stmt *query =
        SQL_QUERY(store, text, sql_integer(filter->since), sql_integer(filter->until),
                  sql_text(filter->name), sql_text(filter->user), sql_integer(selection.sweep));
    struct device_search *search =
        device_filter_is_set(&filter->devices) ? device_search_new(store, &filter->devices) : NULL;
    while (!filter_is_met(filter, runs->count) && sql_next(store, query)) {
        if (search && !used_devices(store, search, sql_integer_at(query, 0)))
            continue;
        struct run_row run = run_at(store, query);
        if ((!selection.only_live || run_is_live(&run)) &&
            (!selection.only_failures || run_is_failure(&run)))
            LIST_ADD(store->arena, runs, run);
    }
    sqlite3_reset(query);
    return sql_succeeded(store, error);
}

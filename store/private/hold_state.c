#include "store/private/hold_state.h"

#include <stdlib.h>
#include <string.h>

#include "store/private/events.h"
#include "store/private/file.h"
#include "store/private/runs.h"

enum { SLURM_ANSWER_LASTS = 10 * SECOND, LIVE_WAITERS_SAMPLED = 16 };

struct hold_row {
    int64_t id, expires_at, run;
    enum hold_state state;
    const char *allocation;
    bool is_held_plan;
};

static bool allocation_ended(struct store *store, const char *id, struct strings *unknown)
{
    // Other allocations' holds do not count inside one, so only an audit need wait for Slurm there.
    const char *own = store->setup.allocation;
    if (!id || text_equal(id, own) || (own && !store->is_audit) ||
        !store->setup.find_ended_allocations)
        return false;
    uint32_t ended = map_find(&store->allocations, id, strlen(id));
    if (ended != MAP_ABSENT)
        return ended;
    id = text_copy(store->arena, id, strlen(id));
    map_add(store->arena, &store->allocations, id, strlen(id), false);
    LIST_ADD(store->arena, unknown, id);
    return false;
}

// A run that an older version leads leaves no sign of life, so it counts as seen at this moment.
static int64_t last_sign_of_life(struct store *store, const char *identity, int64_t recorded)
{
    int64_t (*ask)(const char *) = store->setup.run_last_seen;
    int64_t seen_at = MAX(recorded, ask ? ask(identity) : 0);
    return seen_at ? MIN(seen_at, store->now) : store->now;
}

static bool has_died(struct store *store, const char *identity)
{
    return store->setup.run_lives &&
           !store->setup.run_lives(&store->liveness_arena, &store->liveness_memo, identity);
}

static void find_dead_runs(struct store *store, struct strings *unknown)
{
    store->dead_runs.count = 0;
    sqlite3_stmt *query = sql_query(
        store,
        "SELECT id, allocation, identity, seen_at FROM run WHERE identity NOT NULL ORDER BY id",
        NULL, 0);
    while (sql_next(store, query)) {
        const char *identity = sql_peek_text(store, query, 2);
        if (allocation_ended(store, sql_peek_text(store, query, 1), unknown) ||
            has_died(store, identity))
            LIST_ADD(
                store->arena, &store->dead_runs,
                (struct dead_run){sql_integer_at(query, 0),
                                  last_sign_of_life(store, identity, sql_integer_at(query, 3))});
    }
}

static bool note_waiter(struct store *store, const char *waiter, bool is_over)
{
    struct arena *arena = &store->liveness_arena;
    waiter = text_copy(arena, waiter, strlen(waiter));
    map_add(arena, &store->waiters, waiter, strlen(waiter), is_over);
    if (is_over)
        LIST_ADD(arena, &store->dead_waiters, waiter);
    return is_over;
}

bool waiter_has_died(struct store *store, const char *waiter)
{
    uint32_t known = map_find(&store->waiters, waiter, strlen(waiter));
    return known != MAP_ABSENT ? known : note_waiter(store, waiter, has_died(store, waiter));
}

// A waiting run holds nothing, so nobody has to know at once that it has died. To keep a long queue
// from slowing every command, a process looks at waiters at random until it has found a few alive,
// and only in its first writing or auditing transaction. A reader also asks about those whose rows
// it reads.
static void sample_waiters(struct store *store, struct strings *unknown)
{
    // It steps from one waiter to the next in the index, since a sweep has a row for each line.
    sqlite3_stmt *query =
        sql_query(store,
                  "WITH RECURSIVE w(last) AS (SELECT '' UNION ALL SELECT (SELECT waiter FROM run"
                  " WHERE waiter > last ORDER BY waiter LIMIT 1) FROM w WHERE last NOT NULL)"
                  " SELECT last FROM w WHERE last <> '' ORDER BY random()",
                  NULL, 0);
    for (int alive = 0; alive < LIVE_WAITERS_SAMPLED && sql_next(store, query);) {
        const char *waiter = sql_peek_text(store, query, 0);
        sqlite3_stmt *of_run =
            SQL_QUERY(store, "SELECT allocation FROM run WHERE waiter = ?", sql_text(waiter));
        if (!waiter || !sql_next(store, of_run))
            continue;
        if (allocation_ended(store, sql_peek_text(store, of_run, 0), unknown))
            note_waiter(store, waiter, true);
        else
            alive += !waiter_has_died(store, waiter);
        sqlite3_reset(of_run);
    }
    sqlite3_reset(query);
}

void liveness_forget(struct store *store)
{
    arena_free(&store->liveness_arena);
    store->liveness_memo = NULL;
    store->waiters = (struct map){0};
    store->dead_waiters = (struct strings){0};
}

bool hold_is_overdue(struct store *store, int64_t expires_at)
{
    return expires_at && expires_at <= store->now && expires_at <= file_clock(store);
}

// The one place that decides what has become of a hold.
static struct hold_change hold_state_now(struct store *store, const struct hold_row *row,
                                         struct strings *unknown)
{
    struct hold_change change = {.id = row->id, .state = row->state, .ended_at = store->now};
    if (row->state == HOLD_RESERVED) {
        if (row->id != store->reservation && !file_reservation_is_locked(store, row->id))
            change.end_reason = "abandoned";
        return change;
    }
    bool had_run = row->state == HOLD_RUNNING;
    const struct dead_run *run = had_run ? run_found_dead(store, row->run) : NULL;
    if (had_run && !run)
        return change;

    // Nobody is billed for the time that it took to notice a run's death.
    if (run)
        change.ended_at = run->seen_at;
    bool is_overdue = hold_is_overdue(store, row->expires_at);
    change.state = HOLD_IDLE;
    if (is_overdue && !had_run) {
        change.end_reason = "expired";
        change.ended_at = row->expires_at;
    } else if (allocation_ended(store, row->allocation, unknown)) {
        change.end_reason = "allocation_ended";
    } else if (had_run && !row->is_held_plan) {
        change.end_reason = "abandoned";
    } else if (is_overdue) {
        change.end_reason = "expired";
        change.ended_at = MAX(change.ended_at, row->expires_at);
    }
    return change;
}

static enum hold_state state_named(const char *name)
{
    return text_equal(name, "reserved")  ? HOLD_RESERVED
           : text_equal(name, "running") ? HOLD_RUNNING
                                         : HOLD_IDLE;
}

void hold_states_refresh(struct store *store, bool writing, struct strings *unknown)
{
    if (store->now - store->allocations_asked_at > SLURM_ANSWER_LASTS) {
        store->allocations = (struct map){0};
        store->allocations_asked_at = store->now;
    }
    liveness_forget(store);
    find_dead_runs(store, unknown);
    if ((writing || store->is_audit) && !store->has_sampled_waiters)
        sample_waiters(store, unknown);
    store->changed_holds.count = 0;
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT id, expires_at, run, state, allocation, held_plan FROM hold"
                  " WHERE state <> 'idle' OR expires_at <= ? OR allocation NOT NULL ORDER BY id",
                  sql_integer(store->now));
    while (sql_next(store, query)) {
        struct hold_row row = {.id = sql_integer_at(query, 0),
                               .expires_at = sql_integer_at(query, 1),
                               .run = sql_integer_at(query, 2),
                               .state = state_named(sql_peek_text(store, query, 3)),
                               .allocation = sql_peek_text(store, query, 4),
                               .is_held_plan = sql_integer_at(query, 5)};
        struct hold_change change = hold_state_now(store, &row, unknown);
        if (change.state != row.state || change.end_reason)
            LIST_ADD(store->arena, &store->changed_holds, change);
    }
}

void hold_states_ask_slurm(struct store *store, const struct strings *allocations)
{
    bool *ended = NEW_ARRAY(store->arena, bool, allocations->count);
    store->setup.find_ended_allocations(allocations, ended);
    store->allocations = (struct map){0};
    store->allocations_asked_at = store->setup.clock();
    for (size_t i = 0; i < allocations->count; i++)
        map_add(store->arena, &store->allocations, allocations->items[i],
                strlen(allocations->items[i]), ended[i]);
}

bool hold_states_need_recording(const struct store *store)
{
    return store->dead_runs.count || store->dead_waiters.count || store->changed_holds.count;
}

void hold_states_record(struct store *store)
{
    if (hold_states_need_recording(store))
        store->usage_is_current = false;
    LIST_EACH (run, &store->dead_runs)
        runs_abandon(store, run);
    LIST_EACH (waiter, &store->dead_waiters)
        runs_abandon_waiting(store, *waiter);
    store->has_sampled_waiters = true;
    LIST_EACH (change, &store->changed_holds) {
        if (change->end_reason)
            hold_end(store, change->id, change->ended_at, change->end_reason, NULL);
        else
            hold_make_idle(store, change->id);
    }
    store->dead_runs.count = store->dead_waiters.count = store->changed_holds.count = 0;
}

// Each item starts with its id.
static int compare_ids(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

const struct hold_change *hold_changed(const struct store *store, int64_t id)
{
    size_t count = store->changed_holds.count;
    return count ? bsearch(&id, store->changed_holds.items, count, sizeof(struct hold_change),
                           compare_ids)
                 : NULL;
}

bool hold_has_ended(const struct store *store, int64_t id)
{
    const struct hold_change *change = hold_changed(store, id);
    return change && change->end_reason;
}

enum hold_state hold_state_at(struct store *store, int64_t id, sqlite3_stmt *query, int column)
{
    const struct hold_change *change = hold_changed(store, id);
    return change ? change->state : state_named(sql_peek_text(store, query, column));
}

const struct dead_run *run_found_dead(const struct store *store, int64_t run)
{
    size_t count = store->dead_runs.count;
    return count
               ? bsearch(&run, store->dead_runs.items, count, sizeof(struct dead_run), compare_ids)
               : NULL;
}

void hold_end(struct store *store, int64_t id, int64_t at, const char *reason, const char *detail)
{
    SQL_RUN(store, "DELETE FROM hold WHERE id = ?", sql_integer(id));
    sqlite3_stmt *query = SQL_QUERY(
        store, "SELECT created_at, name, user FROM placement WHERE id = ? AND ended_at IS NULL",
        sql_integer(id));
    if (!sql_next(store, query))
        return;
    // The machines that share a store may disagree about the time.
    int64_t created_at = sql_integer_at(query, 0), duration = MAX(at - created_at, 0);
    struct event_row event = {.kind = reason, .placement_id = id, .detail = detail};
    event.name = sql_text_at(store, query, 1);
    // A hold that ended by itself is its owner's event, whoever records it.
    if (hold_has_ended(store, id))
        event.user = sql_text_at(store, query, 2);
    sqlite3_reset(query);
    SQL_RUN(store, "UPDATE placement SET ended_at = ?, end_reason = ?, span = ? WHERE id = ?",
            sql_integer(created_at + duration), sql_text(reason),
            sql_integer(64 - __builtin_clzll((uint64_t)duration | 1)), sql_integer(id));
    events_add(store, at, event);
}

void hold_make_idle(struct store *store, int64_t id)
{
    SQL_RUN(store, "UPDATE hold SET state = 'idle', run = NULL WHERE id = ?", sql_integer(id));
}

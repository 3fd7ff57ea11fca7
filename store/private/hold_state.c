#include "store/private/hold_state.h"

#include <stdlib.h>
#include <string.h>

#include "store/private/events.h"
#include "store/private/file.h"
#include "store/private/sql.h"

enum { SLURM_ANSWER_LASTS = 10 * SECOND };

struct hold_terms {
    int64_t id, expires_at;
    const char *allocation, *run_identity;
    bool stands;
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

static struct lapse judge(struct store *store, const struct hold_terms *hold,
                          struct strings *unknown)
{
    struct lapse lapse = {.id = hold->id, .ended_at = store->now};
    if (hold->id < 0) {
        if (hold->id != store->reservation && !file_reservation_is_locked(store, hold->id))
            lapse = (struct lapse){hold->id, true, "abandoned", store->now};
        return lapse;
    }
    if (allocation_ended(store, hold->allocation, unknown)) {
        lapse.run_is_over = hold->run_identity != NULL;
        lapse.end_reason = "allocation_ended";
        if (hold->expires_at && hold->expires_at < store->now && !hold->run_identity)
            lapse = (struct lapse){hold->id, false, "expired", hold->expires_at};
        return lapse;
    }
    if (hold->run_identity) {
        if (!store->setup.run_lives || store->setup.run_lives(hold->run_identity))
            return lapse;
        lapse.run_is_over = true;
    }
    if (hold->run_identity && !hold->stands) {
        lapse.end_reason = "abandoned";
    } else if (hold->expires_at && hold->expires_at <= store->now) {
        lapse.end_reason = "expired";
        lapse.ended_at = hold->run_identity ? store->now : hold->expires_at;
    }
    return lapse;
}

void lapses_find(struct store *store, struct strings *unknown)
{
    if (store->now - store->allocations_asked_at > SLURM_ANSWER_LASTS) {
        store->allocations = (struct map){0};
        store->allocations_asked_at = store->now;
    }
    store->lapses.count = 0;
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT id, expires_at, allocation, run_token, stands FROM hold WHERE +id < 0"
                  " OR expires_at <= ? OR allocation NOT NULL OR run_token NOT NULL ORDER BY id",
                  sql_integer(store->now));
    while (sql_next(store, query)) {
        struct hold_terms hold = {.id = sql_integer_at(query, 0),
                                  .expires_at = sql_integer_at(query, 1),
                                  .allocation = sql_peek_text(store, query, 2),
                                  .run_identity = sql_peek_text(store, query, 3),
                                  .stands = sql_integer_at(query, 4)};
        struct lapse lapse = judge(store, &hold, unknown);
        if (lapse.run_is_over || lapse.end_reason)
            LIST_ADD(store->arena, &store->lapses, lapse);
    }
}

void lapses_ask_slurm(struct store *store, const struct strings *allocations)
{
    bool *ended = NEW_ARRAY(store->arena, bool, allocations->count);
    store->setup.find_ended_allocations(allocations, ended);
    store->allocations = (struct map){0};
    store->allocations_asked_at = store->setup.clock();
    for (size_t i = 0; i < allocations->count; i++)
        map_add(store->arena, &store->allocations, allocations->items[i],
                strlen(allocations->items[i]), ended[i]);
}

void lapses_record(struct store *store)
{
    LIST_EACH (lapse, &store->lapses) {
        if (lapse->run_is_over)
            lapse_forget_run(store, lapse->id);
        if (lapse->end_reason)
            lapse_end(store, lapse->id, lapse->ended_at, lapse->end_reason, NULL);
        store->usage_is_current = false;
    }
    store->lapses.count = 0;
}

static int compare_with_lapse(const void *id, const void *lapse)
{
    int64_t a = *(const int64_t *)id, b = ((const struct lapse *)lapse)->id;
    return (a > b) - (a < b);
}

struct lapse lapse_of(const struct store *store, int64_t id)
{
    const struct lapse *found = NULL;
    if (store->lapses.count)
        found = bsearch(&id, store->lapses.items, store->lapses.count, sizeof *found,
                        compare_with_lapse);
    return found ? *found : (struct lapse){0};
}

void lapse_end(struct store *store, int64_t id, int64_t at, const char *reason, const char *detail)
{
    SQL_RUN(store, "DELETE FROM hold WHERE id = ? AND run_token IS NULL", sql_integer(id));
    if (!sqlite3_changes(store->db))
        SQL_RUN(store, "UPDATE hold SET devices = NULL, stands = 0 WHERE id = ?", sql_integer(id));

    sqlite3_stmt *query = SQL_QUERY(
        store, "SELECT created_at, name, user FROM placement WHERE id = ? AND ended_at IS NULL",
        sql_integer(id));
    if (!sql_next(store, query))
        return;
    // The machines that share a store may disagree about the time.
    int64_t created_at = sql_integer_at(query, 0), duration = MAX(at - created_at, 0);
    struct event event = {.kind = reason, .placement_id = id, .detail = detail};
    event.name = sql_text_at(store, query, 1);
    // What ends by itself is its owner's event, not that of whoever came by.
    if (lapse_of(store, id).end_reason)
        event.user = sql_text_at(store, query, 2);
    sqlite3_reset(query);
    SQL_RUN(store, "UPDATE placement SET ended_at = ?, end_reason = ?, span = ? WHERE id = ?",
            sql_integer(created_at + duration), sql_text(reason),
            sql_integer(64 - __builtin_clzll((uint64_t)duration | 1)), sql_integer(id));
    events_add(store, at, event);
}

void lapse_forget_run(struct store *store, int64_t id)
{
    SQL_RUN(store, "UPDATE hold SET run_token = NULL WHERE id = ?", sql_integer(id));
}

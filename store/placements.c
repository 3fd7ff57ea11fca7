// The reading half of store/placements.h.
#include "store/placements.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "store/private/caveats.h"
#include "store/private/checks.h"
#include "store/private/hold_state.h"
#include "store/private/placement_row.h"
#include "store/private/rank_rows.h"

struct entry entry_at(struct store *store, sqlite3_stmt *query)
{
    struct entry entry = {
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
        .stands = sql_integer_at(query, 13),
        .running = sql_integer_at(query, 14),
        .command = sql_text_at(store, query, 15),
        .first_failed_task = sql_text_at(store, query, 16),
        .exit_status = (int)sql_integer_or(query, 17, NO_EXIT_STATUS),
        .request_id = sql_integer_at(query, 18),
        .cluster_id = sql_integer_at(query, 19),
        .machine = sql_text_at(store, query, 20),
        .visibility = sql_text_at(store, query, 21),
        .version = sql_text_at(store, query, 22),
    };
    struct lapse lapse = lapse_of(store, entry.id);
    entry.running &= !lapse.run_is_over;
    if (lapse.end_reason && !entry.ended_ms) {
        entry.ended_ms = lapse.ended_at;
        entry.end_reason = lapse.end_reason;
    }
    entry.created_at = entry.created_ms / SECOND;
    entry.ended_at = entry.ended_ms / SECOND;
    return entry;
}

static bool read_entry(struct store *store, int64_t id, struct entry *entry)
{
    sqlite3_stmt *query = SQL_QUERY(store, SELECT_ENTRIES " WHERE p.id = ?", sql_integer(id));
    if (!sql_next(store, query))
        return false;
    *entry = entry_at(store, query);
    sqlite3_reset(query);
    return true;
}

static bool is_id(const char *ref)
{
    size_t digits = strspn(ref, "0123456789");
    return digits && digits < 19 && !ref[digits];
}

// Inside an allocation, a name is that allocation's, or else one from outside any.
static int64_t find_name(struct store *store, const char *name)
{
    const char *text = "SELECT id FROM placement WHERE name = ?1 AND user = ?2"
                       " AND (?3 OR allocation IS ?4) ORDER BY id DESC LIMIT 1";
    const char *allocation = store->setup.allocation;
    struct sql_value values[] = {sql_text(name), sql_text(store->setup.user),
                                 sql_integer(!allocation), sql_text(allocation)};
    int64_t id = sql_first_integer(store, sql_query(store, text, values, COUNT_OF(values)));
    values[3] = sql_null();
    return id ? id : sql_first_integer(store, sql_query(store, text, values, COUNT_OF(values)));
}

static bool explain_unknown(struct store *store, const char *ref, struct error *error)
{
    const char *what = is_id(ref) ? text_format(store->arena, "there is no placement %s", ref)
                                  : text_format(store->arena, "%s has no placement named \"%s\"",
                                                store->setup.user, ref);
    error_fail(error, STATUS_INPUT, "%s in the store \"%s\"", what, store->setup.path);

    sqlite3_stmt *query =
        SQL_QUERY(store, "SELECT id, user FROM placement WHERE name = ? ORDER BY id DESC LIMIT 1",
                  sql_text(ref));
    if (sql_next(store, query))
        return error_help(error, "placement %" PRId64 " of %s has that name: give its id",
                          sql_integer_at(query, 0), sql_text_at(store, query, 1));

    struct strings names = {0};
    query = SQL_QUERY(store, "SELECT name FROM placement WHERE user = ? ORDER BY id DESC LIMIT 200",
                      sql_text(store->setup.user));
    while (!is_id(ref) && sql_next(store, query))
        LIST_ADD(store->arena, &names, sql_text_at(store, query, 0));
    const char *closest = text_closest(ref, names.items, names.count);
    if (closest)
        return error_help(error, "did you mean \"%s\"?", closest);
    return error_help(error, "`dpengine history` lists the placements");
}

bool store_find(struct store *store, const char *ref, struct entry *entry, struct error *error)
{
    bool found = (is_id(ref) && read_entry(store, strtoll(ref, NULL, 10), entry)) ||
                 read_entry(store, find_name(store, ref), entry);
    return sql_succeeded(store, error) && (found || explain_unknown(store, ref, error));
}

bool store_read_rank_map(struct store *store, int64_t id, struct rank_map *rank_map,
                         struct error *error)
{
    return store_read_rank_map_into(store, store->arena, id, rank_map, error);
}

bool store_read_rank_map_into(struct store *store, struct arena *arena, int64_t id,
                              struct rank_map *rank_map, struct error *error)
{
    rank_rows_read_rank_map(store, arena, id, rank_map);
    return sql_succeeded(store, error);
}

bool store_read_text(struct store *store, int64_t id, const char **text, struct error *error)
{
    uint32_t known = map_find(&store->text_ids, &id, sizeof id);
    if (known != MAP_ABSENT) {
        *text = store->texts.items[known];
        return true;
    }
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT d.text || coalesce(m.text || d.tail, '') FROM document d"
                  " LEFT JOIN document m ON m.id = d.middle WHERE d.id = ?",
                  sql_integer(id));
    *text = sql_next(store, query) ? sql_text_at(store, query, 0) : NULL;
    sqlite3_reset(query); // so that SQLite does not keep copies of a large text while it is parsed
    if (!*text)
        sql_damaged(store, "a placement's request or cluster");
    if (!sql_succeeded(store, error))
        return false;
    map_add(store->arena, &store->text_ids, COPY_ARRAY(store->arena, &id, 1), sizeof id,
            (uint32_t)store->texts.count);
    LIST_ADD(store->arena, &store->texts, *text);
    return true;
}

bool store_read_origin(struct store *store, int64_t id, struct origin *origin, struct error *error)
{
    struct entry entry = {0};
    read_entry(store, id, &entry);
    *origin = (struct origin){
        .machine = entry.machine, .visibility = entry.visibility, .version = entry.version};
    return store_read_text(store, entry.request_id, &origin->request, error) &&
           (!entry.cluster_id || store_read_text(store, entry.cluster_id, &origin->cluster, error));
}

bool store_load(struct store *store, int64_t id, const struct request *request,
                const struct cluster *cluster, struct placement *placement, struct error *error)
{
    struct entry entry = {0};
    read_entry(store, id, &entry);
    *placement = (struct placement){.id = id,
                                    .user = entry.user,
                                    .created_at = entry.created_at,
                                    .expires_at = entry.expires_at,
                                    .ended_at = entry.ended_at,
                                    .end_reason = entry.end_reason,
                                    .plan = plan_new(store->arena, request, cluster),
                                    .replaced_id = entry.replaced_id};
    struct plan *plan = &placement->plan;
    plan->cost = entry.cost;
    rank_rows_read_plan(store, id, plan);
    sqlite3_stmt *query =
        SQL_QUERY(store, "SELECT remarks FROM placement WHERE id = ?", sql_integer(id));
    if (sql_next(store, query) &&
        !caveats_unpack(store->arena, sql_peek_blob(store, query, 0), plan))
        sql_damaged(store, "a placement's relaxations");
    checks_load(store, id, &placement->checks);

    struct rank_map before = {0};
    if (entry.replaced_id)
        rank_rows_read_rank_map(store, store->arena, entry.replaced_id, &before);
    if (!sql_succeeded(store, error))
        return false;
    placement->results = plan_results(store->arena, plan);
    if (entry.replaced_id) {
        rank_map_respell(store->arena, &before, cluster);
        struct rank_map after = rank_map_of_plan(store->arena, plan);
        placement->moves = rank_map_moves(store->arena, &before, &after);
    }
    return true;
}

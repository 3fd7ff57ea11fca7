// The reading half of store/placements.h.
#include "store/placements.h"

#include "store/attempts.h"
#include "store/checks.h"
#include "store/private/caveats.h"
#include "store/private/documents.h"
#include "store/private/placement_row.h"
#include "store/private/rank_rows.h"
#include "store/private/refs.h"
#include "store/private/resolved.h"
#include "store/private/spare_rows.h"
#include "store/runs.h"

bool store_find(struct store *store, const char *ref, struct placement_row *row,
                struct error *error)
{
    bool found = placement_row_read(store, ref_find_placement(store, ref), row);
    return sql_succeeded(store, error) &&
           (found || ref_explain_unknown(store, ref, "placement", error));
}

bool store_read_rank_map(struct store *store, int64_t id, struct rank_map *rank_map,
                         struct error *error)
{
    return store_read_rank_map_into(store, store->arena, NULL, id, rank_map, error);
}

bool store_read_rank_map_into(struct store *store, struct arena *arena, struct host_cache *hosts,
                              int64_t id, struct rank_map *rank_map, struct error *error)
{
    rank_rows_read_rank_map(store, arena, hosts, id, rank_map);
    return sql_succeeded(store, error);
}

bool store_read_spare_hosts(struct store *store, int64_t id, struct strings *hosts,
                            struct error *error)
{
    *hosts = (struct strings){0};
    sqlite3_stmt *query = SQL_QUERY(
        store, "SELECT host FROM spare WHERE placement = ? AND host NOT NULL", sql_integer(id));
    while (sql_next(store, query))
        LIST_ADD(store->arena, hosts, sql_text_at(store, query, 0));
    return sql_succeeded(store, error);
}

bool store_read_text(struct store *store, int64_t id, const char **text, struct error *error)
{
    uint32_t known = map_find(&store->text_ids, &id, sizeof id);
    if (known != MAP_ABSENT) {
        *text = store->texts.items[known];
        return true;
    }
    *text = documents_read(store, store->arena, id);
    if (!sql_succeeded(store, error))
        return false;
    map_add(store->arena, &store->text_ids, COPY_ARRAY(store->arena, &id, 1), sizeof id,
            (uint32_t)store->texts.count);
    LIST_ADD(store->arena, &store->texts, *text);
    return true;
}

// The ids of a placement's snapshots. All are 0 where it has only format 1's texts.
struct snapshot_ids {
    int64_t request, cluster, results;
};

static struct snapshot_ids read_snapshot_ids(struct store *store, int64_t id)
{
    sqlite3_stmt *query = SQL_QUERY(
        store, "SELECT resolved_request, resolved_cluster, results FROM placement WHERE id = ?",
        sql_integer(id));
    if (!sql_next(store, query))
        return (struct snapshot_ids){0};
    return (struct snapshot_ids){sql_integer_at(query, 0), sql_integer_at(query, 1),
                                 sql_integer_at(query, 2)};
}

// With a NULL `cluster`, only the request is read.
static bool read_inputs(struct store *store, struct arena *arena, const struct placement_row *row,
                        struct snapshot_ids ids, const struct request **request,
                        const struct cluster **cluster, struct error *error)
{
    if (ids.request) {
        *request = resolved_read_request(store, arena, ids.request, row->name);
        if (cluster)
            *cluster = resolved_read_cluster(store, ids.cluster, row->machine);
        return sql_succeeded(store, error);
    }
    struct placement_inputs inputs = {.request = documents_read(store, arena, row->request_id),
                                      .machine = row->machine};
    if (cluster && row->cluster_id)
        inputs.cluster = documents_read(store, arena, row->cluster_id);
    return sql_succeeded(store, error) &&
           store->setup.parse_inputs(arena, row->id, &inputs, request, cluster, error);
}

bool store_read_request(struct store *store, struct arena *arena, const struct placement_row *row,
                        const struct request **request, struct error *error)
{
    return read_inputs(store, arena, row, read_snapshot_ids(store, row->id), request, NULL, error);
}

static void read_caveats(struct store *store, int64_t id, struct plan *plan)
{
    sqlite3_stmt *query =
        SQL_QUERY(store, "SELECT caveats FROM placement WHERE id = ?", sql_integer(id));
    if (sql_next(store, query) &&
        !caveats_unpack(store->arena, sql_peek_blob(store, query, 0), plan))
        sql_damaged(store, "a placement's relaxations");
}

static void read_moves(struct store *store, struct placement *placement)
{
    struct rank_map before;
    rank_rows_read_rank_map(store, store->arena, NULL, placement->replaced_id, &before);
    if (store->failure)
        return;
    rank_map_respell(&before, placement->plan.cluster);
    struct rank_map after = rank_map_of_plan(store->arena, &placement->plan);
    placement->moves = rank_map_moves(store->arena, &before, &after);
}

bool store_load(struct store *store, const struct placement_row *row, struct placement *placement,
                struct error *error)
{
    struct snapshot_ids ids = read_snapshot_ids(store, row->id);
    const struct request *request;
    const struct cluster *cluster;
    if (!read_inputs(store, store->arena, row, ids, &request, &cluster, error))
        return false;
    *placement = (struct placement){.id = row->id,
                                    .user = row->user,
                                    .created_at = row->created_at,
                                    .expires_at = row->expires_at,
                                    .ended_at = row->ended_at,
                                    .end_reason = row->end_reason,
                                    .plan = plan_new(store->arena, request, cluster),
                                    .replaced_id = row->replaced_id,
                                    .run_id = row->run_id,
                                    .attempt = row->attempt};
    struct plan *plan = &placement->plan;
    plan->cost = row->cost;
    rank_rows_read_plan(store, row->id, plan);
    if (ids.results)
        resolved_read_results(store, ids.results, plan, &placement->results);
    else if (!store->failure)
        placement->results = plan_results(store->arena, plan);
    read_caveats(store, row->id, plan);
    if (row->spares)
        spare_rows_read(store, row->id, plan);
    if (row->run_id && (!store_read_run(store, row->run_id, &placement->run, error) ||
                        !store_read_attempts(store, row->run_id, &placement->attempts, error)))
        return false;
    if (row->replaced_id)
        read_moves(store, placement);
    placement->first_id = placement_first_id(store, row->replaced_id);
    return store_read_checks(store, row->id, &placement->checks, error);
}

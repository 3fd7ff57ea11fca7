#include "store/held_plans.h"

#include "store/private/held_devices.h"
#include "store/private/hold_state.h"
#include "store/private/origin.h"
#include "store/private/resolved.h"

static bool holds_host_of(struct store *store, struct sql_value packed, struct origin origin,
                          const struct cluster *cluster)
{
    struct held_devices_reader reader;
    for (held_devices_open(&reader, packed, true); held_devices_next(&reader);) {
        origin_apply(store, origin, cluster, &reader.host);
        if (held_host_is_in(&reader.host, cluster))
            return true;
    }
    return false;
}

// The hosts that the placement holds may be the very ones that were taken out of the file.
static bool was_planned_on(struct store *store, int64_t id, struct origin origin,
                           const struct cluster *cluster)
{
    sqlite3_stmt *query = SQL_QUERY(
        store, "SELECT resolved_cluster, machine FROM placement WHERE id = ?", sql_integer(id));
    if (!sql_next(store, query) || !sql_integer_at(query, 0))
        return false;
    const struct cluster *old =
        resolved_read_cluster(store, sql_integer_at(query, 0), sql_text_at(store, query, 1));
    struct held_gpu gpus[MAX_GPUS];
    for (uint32_t index = 0; old && index < old->hosts.count; index++) {
        const struct gpu_set *set = cluster_kind(old, index)->gpus;
        struct held_host host = {old->hosts.items[index].name, .gpus = gpus, set->count};
        for (uint32_t i = 0; i < set->count; i++)
            gpus[i] = (struct held_gpu){set->gpus[i].uuid, .physical = (int32_t)i};
        origin_apply(store, origin, cluster, &host);
        if (held_host_is_in(&host, cluster))
            return true;
    }
    return false;
}

bool store_find_held_plan(struct store *store, const char *name, const struct cluster *cluster,
                          struct held_plan *held_plan, struct error *error)
{
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT id, state, devices, " ORIGIN_OF_HOLD " FROM hold WHERE held_plan"
                  " AND name = ? AND user = ? AND allocation IS ? ORDER BY id DESC",
                  sql_text(name), sql_text(store->setup.user), sql_text(store->setup.allocation));
    *held_plan = (struct held_plan){0};
    while (!held_plan->id && sql_next(store, query)) {
        int64_t id = sql_integer_at(query, 0);
        struct origin origin = origin_peek(store, query, 3);
        if (!hold_has_ended(store, id) &&
            (!cluster || holds_host_of(store, sql_peek_blob(store, query, 2), origin, cluster) ||
             was_planned_on(store, id, origin, cluster)))
            *held_plan = (struct held_plan){id, hold_state_at(store, id, query, 1)};
    }
    return sql_succeeded(store, error);
}

static const char *keep(struct arena *arena, const char *text)
{
    return text ? text_format(arena, "%s", text) : NULL;
}

static struct held_host read_local_host(struct store *store, struct sql_value packed,
                                        struct origin origin, const struct cluster *cluster,
                                        uint32_t wanted)
{
    struct arena *arena = store->arena;
    struct held_devices_reader reader;
    for (held_devices_open(&reader, packed, true); held_devices_next(&reader);) {
        struct held_host host = reader.host;
        if (cluster)
            origin_apply(store, origin, cluster, &host);
        if (cluster ? held_host_place(&host, cluster) != wanted
                    : origin_whereabouts(store, origin, host.name) != HOST_HERE)
            continue;
        host.name = keep(arena, host.name);
        host.gpus = COPY_ARRAY(arena, host.gpus, host.gpu_count);
        for (struct held_gpu *gpu = host.gpus; gpu < host.gpus + host.gpu_count; gpu++) {
            gpu->uuid = keep(arena, gpu->uuid);
            gpu->parent_uuid = keep(arena, gpu->parent_uuid);
        }
        return host;
    }
    return (struct held_host){0};
}

bool store_list_local_plans(struct store *store, const struct cluster *cluster, uint32_t host,
                            struct local_plans *plans, struct error *error)
{
    *plans = (struct local_plans){0};
    sqlite3_stmt *query = SQL_QUERY(
        store,
        "SELECT id, since, expires_at, name, (SELECT identity FROM run WHERE run.id = hold.run),"
        " devices, " ORIGIN_OF_HOLD " FROM hold"
        " WHERE held_plan AND user = ? AND allocation IS NULL AND (? OR local_host NOT NULL)",
        sql_text(store->setup.user), sql_integer(cluster != NULL));
    while (sql_next(store, query)) {
        struct local_plan plan = {sql_integer_at(query, 0),
                                  sql_integer_at(query, 1),
                                  sql_integer_at(query, 2),
                                  sql_text_at(store, query, 3),
                                  sql_text_at(store, query, 4),
                                  read_local_host(store, sql_peek_blob(store, query, 5),
                                                  origin_peek(store, query, 6), cluster, host)};
        if (plan.host.gpu_count && !hold_has_ended(store, plan.id))
            LIST_ADD(store->arena, plans, plan);
    }
    return sql_succeeded(store, error);
}

enum record_state store_placement_state(struct store *store, int64_t id, int64_t since)
{
    sqlite3_stmt *query =
        SQL_QUERY(store, "SELECT ended_at FROM placement WHERE id = ? AND created_at = ?",
                  sql_integer(id), sql_integer(since));
    if (!sql_next(store, query))
        return RECORD_UNKNOWN;
    return sql_integer_at(query, 0) || hold_has_ended(store, id) ? RECORD_ENDED : RECORD_STANDS;
}

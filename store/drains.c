#include "store/drains.h"

#include <string.h>

#include "store/private/events.h"
#include "store/private/origin.h"

#define SELECT_DRAINS                                               \
    "SELECT host, nullif(uuid, ''), physical, user, reason, since," \
    " nullif(cluster_name, ''), nullif(machine_id, '') FROM drain"

static void read_drains(struct store *store, sqlite3_stmt *query, struct drains *drains)
{
    while (sql_next(store, query)) {
        struct drain drain = {
            sql_device_at(store, query, 0), sql_text_at(store, query, 3),
            sql_text_at(store, query, 4),   sql_integer_at(query, 5),
            sql_text_at(store, query, 6),   .machine_id = sql_text_at(store, query, 7)};
        struct origin origin = {.local_host = drain.device.host, .machine_id = drain.machine_id};
        if (drain.machine_id)
            drain.whereabouts = origin_whereabouts(store, origin, drain.device.host);
        LIST_ADD(store->arena, drains, drain);
    }
}

bool store_read_drains(struct store *store, struct drains *drains, struct error *error)
{
    *drains = (struct drains){0};
    read_drains(store, sql_query(store, SELECT_DRAINS, NULL, 0), drains);
    return sql_succeeded(store, error);
}

bool store_drain(struct store *store, struct drain drain, struct error *error)
{
    struct device_ref device = drain.device;
    SQL_RUN(store,
            "REPLACE INTO drain VALUES(?, ?, coalesce(?, ''), coalesce(?, ''), coalesce(?, ''),"
            " ?, ?, ?)",
            sql_text(device.host), sql_integer(device.physical), sql_text(device.uuid),
            sql_text(drain.cluster),
            sql_text(drain.whereabouts == HOST_HERE ? store->setup.machine_id : NULL),
            sql_integer(store->now), sql_text(store->setup.user), sql_text(drain.reason));
    events_add(store, store->now,
               (struct event_row){.kind = "drained", .device = device, .detail = drain.reason});
    return sql_succeeded(store, error);
}

bool store_lift_drain(struct store *store, const struct drain *drain, const char *user,
                      struct error *error)
{
    struct device_ref device = drain->device;
    SQL_RUN(store,
            "DELETE FROM drain WHERE host = ? AND physical = ? AND uuid = coalesce(?, '')"
            " AND cluster_name = coalesce(?, '') AND machine_id = coalesce(?, '')",
            sql_text(device.host), sql_integer(device.physical), sql_text(device.uuid),
            sql_text(drain->cluster), sql_text(drain->machine_id));
    events_add(store, store->now,
               (struct event_row){.kind = "resumed", .device = device, .user = user});
    return sql_succeeded(store, error);
}

bool drain_covers(const struct drain *which, const struct drain *drain)
{
    struct device_ref asked = which->device, own = drain->device;
    if (asked.uuid && own.uuid)
        return text_equal(asked.uuid, own.uuid);
    if (asked.physical != NO_GPU && asked.physical != own.physical)
        return false;
    if (which->whereabouts == HOST_HERE && drain->whereabouts != HOST_AS_NAMED)
        return drain->whereabouts == HOST_HERE;
    return !cluster_names_differ(which->cluster, drain->cluster) &&
           device_ref_is_on(own, asked.host);
}

bool store_resume(struct store *store, struct drain which, struct drains *lifted,
                  struct error *error)
{
    // All spellings of a host sort from its short name to that with a '/', which follows '.'.
    const char *host = which.device.host;
    const char *short_name = text_copy(store->arena, host, strcspn(host, "."));
    struct drains near = {0};
    read_drains(store,
                which.device.uuid
                    ? sql_query(store, SELECT_DRAINS, NULL, 0)
                    : SQL_QUERY(store, SELECT_DRAINS " WHERE host BETWEEN ?1 AND ?1 || '/'",
                                sql_text(short_name)),
                &near);
    LIST_EACH (drain, &near) {
        if (!drain_covers(&which, drain))
            continue;
        LIST_ADD(store->arena, lifted, *drain);
        store_lift_drain(store, drain, NULL, error);
    }
    return sql_succeeded(store, error);
}

enum record_state store_drain_state(struct store *store, const struct drain *drain)
{
    struct sql_value since = sql_integer(drain->since), host = sql_text(drain->device.host);
    const char *stands = "SELECT 1 FROM drain WHERE host = ? AND physical = ? AND since = ?"
                         " AND uuid = coalesce(?, '')";
    const char *was_made = "SELECT 1 FROM event WHERE kind = 'drained' AND at = ? AND host = ?";
    if (sql_first_integer(store, SQL_QUERY(store, stands, host, sql_integer(drain->device.physical),
                                           since, sql_text(drain->device.uuid))))
        return RECORD_STANDS;
    return sql_first_integer(store, SQL_QUERY(store, was_made, since, host)) ? RECORD_ENDED
                                                                             : RECORD_UNKNOWN;
}

void drain_add_to_usage(const struct drain *drain, struct usage *usage)
{
    const struct cluster *cluster = usage->cluster;
    struct held_host host = {drain->device.host, .whereabouts = drain->whereabouts,
                             .in_other_cluster =
                                 cluster_names_differ(drain->cluster, cluster->name)};
    uint32_t index = held_host_find(&host, cluster);
    struct device_ref ref = drain->device;
    ref.host = index == NO_HOST ? "" : cluster->hosts.items[index].name;
    // No cluster has a GPU at this index, so it can be found by its UUID alone.
    if (ref.physical == UNKNOWN_GPU)
        ref.physical = MAX_GPUS;
    struct device device = cluster_find_device(cluster, ref);
    if (device.host != NO_HOST)
        usage_block(usage, device, BLOCK_DRAINED);
}

#include "store/drains.h"

#include <string.h>

#include "engine/rank_map.h"
#include "store/private/events.h"
#include "store/private/sql.h"

#define SELECT_DRAINS "SELECT host, nullif(uuid, ''), physical, user, reason, since FROM drain"

static void read_drains(struct store *store, sqlite3_stmt *query, struct drains *drains)
{
    while (sql_next(store, query))
        LIST_ADD(store->arena, drains,
                 (struct drain){sql_device_at(store, query, 0), sql_text_at(store, query, 3),
                                sql_text_at(store, query, 4), sql_integer_at(query, 5) / SECOND});
}

bool store_read_drains(struct store *store, struct drains *drains, struct error *error)
{
    *drains = (struct drains){0};
    read_drains(store, sql_query(store, SELECT_DRAINS, NULL, 0), drains);
    return sql_succeeded(store, error);
}

bool store_drain(struct store *store, struct device_ref device, const char *reason,
                 struct error *error)
{
    SQL_RUN(store, "REPLACE INTO drain VALUES(?, ?, coalesce(?, ''), ?, ?, ?)",
            sql_text(device.host), sql_integer(device.physical), sql_text(device.uuid),
            sql_integer(store->now), sql_text(store->setup.user), sql_text(reason));
    events_add(store, store->now,
               (struct event_row){.kind = "drained", .device = device, .detail = reason});
    return sql_succeeded(store, error);
}

bool store_resume(struct store *store, struct device_ref device, struct drains *lifted,
                  struct error *error)
{
    size_t first = lifted->count;
    // All spellings of a host sort from its short name to that with a '/', which follows '.'.
    const char *short_name = text_copy(store->arena, device.host, strcspn(device.host, "."));
    struct drains near = {0};
    read_drains(store,
                SQL_QUERY(store,
                          SELECT_DRAINS " WHERE host BETWEEN ?1 AND ?1 || '/' AND (?2 = -1"
                                        " OR physical = ?2 AND (?3 IS NULL OR uuid = ''))",
                          sql_text(short_name), sql_integer(device.physical),
                          sql_text(device.uuid)),
                &near);
    LIST_EACH (drain, &near)
        if (device_ref_is_on(drain->device, device.host))
            LIST_ADD(store->arena, lifted, *drain);
    if (device.uuid)
        read_drains(store, SQL_QUERY(store, SELECT_DRAINS " WHERE uuid = ?", sql_text(device.uuid)),
                    lifted);
    for (size_t i = first; i < lifted->count; i++) {
        struct device_ref own = lifted->items[i].device;
        SQL_RUN(store,
                "DELETE FROM drain WHERE host = ? AND physical = ? AND uuid = coalesce(?, '')",
                sql_text(own.host), sql_integer(own.physical), sql_text(own.uuid));
        events_add(store, store->now, (struct event_row){.kind = "resumed", .device = own});
    }
    return sql_succeeded(store, error);
}

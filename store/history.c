#include "store/history.h"

#include <string.h>

#include "store/private/device_search.h"
#include "store/private/held_devices.h"
#include "store/private/hold_state.h"
#include "store/private/placement_row.h"

// A placement of span n lasted under 2^n, so if it was held at ?1 it began no earlier than that.
#define HELD_IN_PERIOD                                                                   \
    " p.id IN (SELECT id FROM hold UNION ALL SELECT id FROM number CROSS JOIN placement" \
    " WHERE n < 49 AND span = n AND created_at BETWEEN ?1 - (1 << n) AND ?2) AND"

static sqlite3_stmt *query_placements(struct store *store, const struct filter *filter)
{
    bool timed = filter->since > 0 || filter->until < END_OF_TIME;
    const char *text = text_format(
        store->arena,
        SELECT_ENTRIES " WHERE%s created_at <= ?2 AND coalesce(ended_at, ?2) >= ?1%s%s%s"
                       " ORDER BY p.id DESC",
        timed ? HELD_IN_PERIOD : "", filter->name ? " AND p.name = ?3" : "",
        filter->user ? " AND p.user = ?4" : "",
        filter->only_good_runs ? " AND exit_status = 0" : "");
    return SQL_QUERY(store, text, sql_integer(filter->since), sql_integer(filter->until),
                     sql_text(filter->name), sql_text(filter->user));
}

bool store_list_placements(struct store *store, const struct filter *filter,
                           struct entries *entries, struct error *error)
{
    *entries = (struct entries){0};
    struct device_search *search =
        device_filter_is_set(&filter->devices) ? device_search_new(store, &filter->devices) : NULL;
    sqlite3_stmt *query = query_placements(store, filter);
    while (!filter_is_met(filter, entries->count) && sql_next(store, query)) {
        if (search && !device_search_matches(search, sql_integer_at(query, 0),
                                             sql_integer_at(query, ENTRY_HOST_LIST)))
            continue;
        struct lapse lapse = lapse_of(store, sql_integer_at(query, 0));
        if (!lapse.end_reason || lapse.ended_at >= filter->since)
            LIST_ADD(store->arena, entries, entry_at(store, query));
    }
    return sql_succeeded(store, error);
}

bool store_read_failed_devices(struct store *store, int64_t id, struct device_refs *devices,
                               struct error *error)
{
    *devices = (struct device_refs){0};
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT host, uuid, physical FROM placement CROSS JOIN assignments WHERE id = ?1"
                  " AND placement_id = ?1 AND instr(device, first_failed_task || '/') = 1",
                  sql_integer(id));
    while (sql_next(store, query))
        LIST_ADD(store->arena, devices, sql_device_at(store, query, 0));
    return sql_succeeded(store, error);
}

static void unpack_hosts(struct store *store, struct sql_value packed, struct hold *hold)
{
    struct arena *arena = store->arena;
    packed.bytes = arena_copy(arena, packed.bytes, packed.length, 1);
    struct byte_reader in = bytes_of(packed);
    for (struct packed_host host; held_devices_next(&in, &host);) {
        struct held_gpu *gpus = NEW_ARRAY(arena, struct held_gpu, host.gpu_count);
        for (uint32_t i = 0; i < host.gpu_count; i++)
            gpus[i] =
                (struct held_gpu){host.gpus[i].uuid, host.gpus[i].physical, host.gpus[i].amount};
        LIST_ADD(arena, &hold->hosts,
                 (struct held_host){host.name, host.amount, gpus, host.gpu_count});
    }
    if (in.broken)
        sql_damaged(store, "a hold");
}

bool store_list_holds(struct store *store, struct holds *holds, struct error *error)
{
    *holds = (struct holds){0};
    sqlite3_stmt *query =
        sql_query(store,
                  "SELECT id, name, user, allocation, since, expires_at, run_token,"
                  " devices FROM hold WHERE devices NOT NULL ORDER BY id",
                  NULL, 0);
    while (sql_next(store, query)) {
        struct lapse lapse = lapse_of(store, sql_integer_at(query, 0));
        if (lapse.end_reason)
            continue;
        struct hold hold = {.id = MAX(sql_integer_at(query, 0), 0),
                            .name = sql_text_at(store, query, 1),
                            .user = sql_text_at(store, query, 2),
                            .allocation = sql_text_at(store, query, 3),
                            .since = sql_integer_at(query, 4) / SECOND,
                            .expires_at = sql_integer_at(query, 5) / SECOND,
                            .run_identity =
                                lapse.run_is_over ? NULL : sql_text_at(store, query, 6)};
        hold.running = hold.run_identity != NULL;
        hold.state = !hold.id ? HOLD_RESERVED : hold.running ? HOLD_RUNNING : HOLD_IDLE;
        unpack_hosts(store, sql_peek_blob(store, query, 7), &hold);
        LIST_ADD(store->arena, holds, hold);
    }
    return sql_succeeded(store, error);
}

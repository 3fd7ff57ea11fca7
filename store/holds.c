#include "store/holds.h"

#include <string.h>

#include "store/drains.h"
#include "store/private/file.h"
#include "store/private/held_devices.h"
#include "store/private/hold_state.h"

// Between allocations it is Slurm that keeps order. ?1 is this one.
#define IN_SCOPE "(?1 IS NULL OR allocation IS NULL OR allocation = ?1)"

static void unpack_hosts(struct store *store, struct sql_value packed, struct hold *hold)
{
    struct arena *arena = store->arena;
    struct held_devices_reader reader;
    for (held_devices_open(&reader, packed, false); held_devices_next(&reader);) {
        const struct held_host *host = &reader.host;
        uint32_t *physical = NEW_ARRAY(arena, uint32_t, host->gpu_count);
        for (uint32_t i = 0; i < host->gpu_count; i++) {
            physical[i] = (uint32_t)host->gpus[i].physical;
            hold->gpu_shares += host->gpus[i].amount.share;
        }
        const char *name = text_copy(arena, host->name, strlen(host->name));
        LIST_ADD(arena, &hold->hosts, (struct host_gpus){name, physical, host->gpu_count});
    }
    if (reader.in.broken)
        sql_damaged(store, "a hold");
}

bool store_list_holds(struct store *store, struct holds *holds, struct error *error)
{
    *holds = (struct holds){0};
    sqlite3_stmt *query = sql_query(store,
                                    "SELECT id, state, name, user, allocation, since, expires_at, "
                                    "devices FROM hold ORDER BY id",
                                    NULL, 0);
    while (sql_next(store, query)) {
        int64_t id = sql_integer_at(query, 0);
        if (hold_has_ended(store, id))
            continue;
        struct hold hold = {.id = MAX(id, 0),
                            .state = hold_state_at(store, id, query, 1),
                            .name = sql_text_at(store, query, 2),
                            .user = sql_text_at(store, query, 3),
                            .allocation = sql_text_at(store, query, 4),
                            .since = sql_integer_at(query, 5) / SECOND,
                            .expires_at = sql_integer_at(query, 6) / SECOND};
        unpack_hosts(store, sql_peek_blob(store, query, 7), &hold);
        LIST_ADD(store->arena, holds, hold);
    }
    return sql_succeeded(store, error);
}

bool store_find_held_plan(struct store *store, const char *name, struct held_plan *held_plan,
                          struct error *error)
{
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT id, state FROM hold"
                  " WHERE held_plan AND name = ? AND user = ? AND allocation IS ?",
                  sql_text(name), sql_text(store->setup.user), sql_text(store->setup.allocation));
    *held_plan = (struct held_plan){0};
    while (sql_next(store, query)) {
        int64_t id = sql_integer_at(query, 0);
        if (!hold_has_ended(store, id))
            *held_plan = (struct held_plan){id, hold_state_at(store, id, query, 1)};
    }
    return sql_succeeded(store, error);
}

static unsigned file_version(const struct store *store)
{
    unsigned version = 0;
    if (store->db)
        sqlite3_file_control(store->db, "main", SQLITE_FCNTL_DATA_VERSION, &version);
    return version;
}

static void block_drained(struct usage *usage, struct device_ref drained)
{
    // No cluster has a GPU at this index, so it can be found by its UUID alone.
    if (drained.physical == UNKNOWN_GPU)
        drained.physical = MAX_GPUS;
    struct device device = cluster_find_device(usage->cluster, drained);
    if (device.host != NO_HOST)
        usage_block(usage, device, BLOCK_DRAINED);
}

bool store_read_usage(struct store *store, struct usage *usage, int64_t except, struct error *error)
{
    sqlite3_stmt *query = SQL_QUERY(
        store, "SELECT id, devices FROM hold WHERE " IN_SCOPE " AND id <> ?2 AND id <> ?3",
        sql_text(store->setup.allocation), sql_integer(except), sql_integer(store->reservation));
    while (sql_next(store, query)) {
        int64_t id = sql_integer_at(query, 0);
        if (hold_has_ended(store, id))
            continue;
        if (!held_devices_add_to_usage(sql_peek_blob(store, query, 1), usage, MAX(id, 0)))
            sql_damaged(store, "a hold");
    }
    struct drains drains;
    if (!store_read_drains(store, &drains, error))
        return false;
    LIST_EACH (drain, &drains)
        block_drained(usage, drain->device);
    store->usage_is_current = store->db != NULL;
    store->usage_version = file_version(store);
    return true;
}

bool store_changed(const struct store *store)
{
    return !store->usage_is_current || store->usage_version != file_version(store);
}

bool store_reserve(struct store *store, const struct plan *plan, const char *run_identity,
                   struct error *error)
{
    if (!store->reservation) {
        uint64_t random;
        sqlite3_randomness(sizeof random, &random);
        int64_t id = -1 - (int64_t)(random >> 3);
        if (!file_lock_reservation(store, id, error))
            return false;
        store->reservation = id;
    }
    SQL_RUN(store,
            "REPLACE INTO hold(id, state, name, user, allocation, since, reserved_for, devices)"
            " VALUES(?,'reserved',?,?,?,?,?,?)",
            sql_integer(store->reservation), sql_text(plan->request->name),
            sql_text(store->setup.user), sql_text(store->setup.allocation), sql_integer(store->now),
            sql_text(run_identity), held_devices_of_plan(store->arena, plan).packed);
    return sql_succeeded(store, error);
}

bool store_unreserve(struct store *store, struct error *error)
{
    if (store->reservation)
        SQL_RUN(store, "DELETE FROM hold WHERE id = ?", sql_integer(store->reservation));
    return sql_succeeded(store, error);
}

bool store_answers_for_run(struct store *store, const char *run_identity)
{
    return sql_first_integer(
        store, SQL_QUERY(store,
                         "SELECT 1 FROM run WHERE " IN_SCOPE " AND identity = ?2"
                         " UNION ALL SELECT 1 FROM hold WHERE " IN_SCOPE " AND reserved_for = ?2",
                         sql_text(store->setup.allocation), sql_text(run_identity)));
}

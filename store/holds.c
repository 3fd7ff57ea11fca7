#include "store/holds.h"

#include <string.h>

#include "engine/host_name.h"
#include "store/drains.h"
#include "store/placements.h"
#include "store/private/file.h"
#include "store/private/held_devices.h"
#include "store/private/hold_state.h"
#include "store/private/origin.h"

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
    // clang-format off
    const char *text =
        "SELECT id, state, name, user, " JOB_ID_OF("allocation") ", since, expires_at, devices,"
        " EXISTS (SELECT 1 FROM spare WHERE placement = id), run, " ORIGIN_OF_HOLD
        " FROM hold ORDER BY id";
    // clang-format on
    sqlite3_stmt *query = sql_query(store, text, NULL, 0);
    while (sql_next(store, query)) {
        int64_t id = sql_integer_at(query, 0);
        if (hold_has_ended(store, id))
            continue;
        struct hold hold = {.id = MAX(id, 0),
                            .run_id = sql_integer_at(query, 9),
                            .state = hold_state_at(store, id, query, 1),
                            .name = sql_text_at(store, query, 2),
                            .user = sql_text_at(store, query, 3),
                            .allocation = sql_text_at(store, query, 4),
                            .since = sql_integer_at(query, 5) / SECOND,
                            .expires_at = sql_integer_at(query, 6) / SECOND};
        struct origin origin = origin_peek(store, query, 10);
        hold.cluster_name = sql_text_at(store, query, 10);
        hold.is_example = origin.is_example;
        hold.is_elsewhere = origin.local_host &&
                            host_names_match(origin.local_host, store->setup.machine) &&
                            origin_whereabouts(store, origin, origin.local_host) == HOST_NOT_HERE;
        unpack_hosts(store, sql_peek_blob(store, query, 7), &hold);
        if (sql_integer_at(query, 8) && !store_read_spare_hosts(store, id, &hold.spares, error))
            return false;
        LIST_ADD(store->arena, holds, hold);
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

static void add_hold(struct store *store, struct sql_value packed, struct origin origin,
                     struct usage *usage, int64_t holder)
{
    struct held_devices_reader reader;
    held_devices_open(&reader, packed, usage->cluster->uuids.count);
    while (held_devices_next(&reader)) {
        origin_apply(store, origin, usage->cluster, &reader.host);
        held_host_add_to_usage(&reader.host, usage, holder);
    }
    if (reader.in.broken)
        sql_damaged(store, "a hold");
}

bool store_read_holds(struct store *store, struct usage *usage, struct hold_selection selection,
                      struct error *error)
{
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT id, devices, " ORIGIN_OF_HOLD " FROM hold WHERE " IN_SCOPE
                  " AND id <> ?2 AND id <> ?3 AND (?4 IS NULL OR user = ?4)"
                  " AND (NOT ?5 OR held_plan AND expires_at IS NULL)",
                  sql_text(store->setup.allocation), sql_integer(selection.except),
                  sql_integer(store->reservation), sql_text(selection.user),
                  sql_integer(selection.only_endless));
    while (sql_next(store, query)) {
        int64_t id = sql_integer_at(query, 0);
        if (!hold_has_ended(store, id))
            add_hold(store, sql_peek_blob(store, query, 1), origin_peek(store, query, 2), usage,
                     MAX(id, 0));
    }
    return sql_succeeded(store, error);
}

bool store_read_usage(struct store *store, struct usage *usage, int64_t except, struct error *error)
{
    struct drains drains;
    if (!store_read_holds(store, usage, (struct hold_selection){.except = except}, error) ||
        !store_read_drains(store, &drains, error))
        return false;
    LIST_EACH (drain, &drains)
        drain_add_to_usage(drain, usage);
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
    struct origin origin = origin_of_cluster(store, plan->cluster);
    SQL_RUN(store,
            "REPLACE INTO hold(id, state, name, user, allocation, since, reserved_for, "
            "devices, " ORIGIN_COLUMNS ") VALUES(?,'reserved',?,?,?,?,?,?,?,?,?)",
            sql_integer(store->reservation), sql_text(plan->request->name),
            sql_text(store->setup.user), sql_text(store->setup.allocation), sql_integer(store->now),
            sql_text(run_identity), held_devices_of_plan(store->arena, plan).packed,
            sql_text(origin.cluster), sql_text(origin.local_host), sql_text(origin.machine_id));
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
    const char *text = "SELECT 1 FROM hold WHERE " IN_SCOPE " AND ?2 IN"
                       " (reserved_for, (SELECT identity FROM run WHERE run.id = hold.run))";
    return sql_first_integer(
        store, SQL_QUERY(store, text, sql_text(store->setup.allocation), sql_text(run_identity)));
}

// The writing half of store/placements.h.
#include <inttypes.h>

#include "store/checks.h"
#include "store/filter.h"
#include "store/placements.h"
#include "store/private/caveats.h"
#include "store/private/demands.h"
#include "store/private/documents.h"
#include "store/private/events.h"
#include "store/private/held_devices.h"
#include "store/private/hold_state.h"
#include "store/private/rank_rows.h"

static int64_t expiry_of(const struct store *store, const struct request *request)
{
    int64_t asked = 0, limit = store->setup.allocation_ends_at * SECOND;
    if (request->hold_seconds)
        asked =
            store->now + MIN(request->hold_seconds, (END_OF_TIME - store->now) / SECOND) * SECOND;
    return asked && limit ? MIN(asked, limit) : MAX(asked, limit);
}

static int64_t insert_placement(struct store *store, const struct plan *plan,
                                const struct recording *recording, int64_t replaced)
{
    const struct request *request = plan->request;
    const struct origin *origin = &recording->origin;
    int64_t request_text = documents_add_request(store, origin->request);
    int64_t cluster_text = origin->cluster ? documents_add_cluster(store, origin->cluster) : 0;
    int64_t host_list = hosts_find_site(store, plan->cluster);
    struct held_devices held = held_devices_of_plan(store->arena, plan);
    int64_t ranks = 0;
    for (size_t j = 0; j < request->jobs.count; j++)
        ranks += (int64_t)request->jobs.items[j].replicas * request->jobs.items[j].ranks;

    struct sql_value name = sql_text(request->name), user = sql_text(store->setup.user);
    struct sql_value allocation = sql_text(store->setup.allocation), now = sql_integer(store->now);
    struct sql_value expires_at = sql_optional(expiry_of(store, request));
    SQL_RUN(store,
            "INSERT INTO placement(name, user, allocation, created_at, expires_at, replaced, cost,"
            " ranks, hosts, gpu_shares, request, cluster, site, machine, visibility, version,"
            " command, remarks) VALUES(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            name, user, allocation, now, expires_at, sql_optional(replaced),
            sql_integer((int64_t)plan->cost), sql_integer(ranks), sql_integer(held.hosts),
            sql_integer((int64_t)held.gpu_shares), sql_integer(request_text),
            sql_optional(cluster_text), sql_integer(host_list), sql_text(store->setup.machine),
            sql_text(origin->visibility), sql_text(DPENGINE_VERSION), sql_text(recording->command),
            caveats_pack(store->arena, plan));
    int64_t id = sqlite3_last_insert_rowid(store->db);
    SQL_RUN(store, "INSERT INTO hold VALUES(?,?,?,?,?,?,?,?,?)", sql_integer(id), name, user,
            allocation, now, expires_at, sql_integer(recording->stands),
            sql_text(recording->run_identity), held.packed);
    rank_rows_write(store, id, host_list, plan);
    return id;
}

bool store_record(struct store *store, struct placement *placement,
                  const struct recording *recording, struct error *error)
{
    const struct plan *plan = &placement->plan;
    const char *name = plan->request->name;
    struct standing old = {0};
    if (recording->stands && !store_find_standing(store, name, &old, error))
        return false;
    if (old.running) {
        error_fail(error, STATUS_INPUT,
                   "placement %" PRId64 " of \"%s\" has live processes, so cannot be replaced",
                   old.id, name);
        return error_help(error, "stop its run first, or give this request another `name`");
    }
    if (!store_unreserve(store, error))
        return false;

    int64_t id = insert_placement(store, plan, recording, old.id);
    if (old.id)
        lapse_end(store, old.id, store->now, "replaced",
                  text_format(store->arena, "by placement %" PRId64, id));
    else
        demands_count(store, plan, id);
    events_add(store, store->now,
               (struct event){.kind = "placed", .placement_id = id, .name = name});
    if (!store_add_checks(store, id, &placement->checks, error))
        return false;
    placement->id = id;
    placement->user = store->setup.user;
    placement->created_at = store->now / SECOND;
    placement->expires_at = expiry_of(store, plan->request) / SECOND;
    placement->replaced_id = old.id;
    return true;
}

bool store_finish_run(struct store *store, int64_t id, int exit_status,
                      const char *first_failed_task, struct error *error)
{
    SQL_RUN(store, "UPDATE placement SET exit_status = ?, first_failed_task = ? WHERE id = ?",
            sql_integer(exit_status), sql_text(first_failed_task), sql_integer(id));
    const char *detail =
        text_format(store->arena, "exit status %d%s%s", exit_status,
                    first_failed_task ? " from " : "", first_failed_task ? first_failed_task : "");
    lapse_forget_run(store, id);

    sqlite3_stmt *query = SQL_QUERY(store,
                                    "SELECT p.name, ended_at IS NULL AND NOT stands, h.expires_at"
                                    " FROM placement p LEFT JOIN hold h USING(id) WHERE p.id = ?",
                                    sql_integer(id));
    if (!sql_next(store, query))
        return sql_succeeded(store, error);
    const char *name = sql_text_at(store, query, 0);
    bool ends_with_run = sql_integer_at(query, 1);
    int64_t expires_at = sql_integer_at(query, 2);
    sqlite3_reset(query);
    if (ends_with_run) {
        lapse_end(store, id, store->now, "finished", detail);
        return sql_succeeded(store, error);
    }
    events_add(
        store, store->now,
        (struct event){.kind = "finished", .placement_id = id, .name = name, .detail = detail});
    SQL_RUN(store, "DELETE FROM hold WHERE id = ? AND NOT stands", sql_integer(id));
    if (expires_at && expires_at <= store->now)
        lapse_end(store, id, store->now, "expired", NULL);
    return sql_succeeded(store, error);
}

bool store_end(struct store *store, int64_t id, const char *reason, const char *detail,
               struct error *error)
{
    lapse_end(store, id, store->now, reason, detail);
    return sql_succeeded(store, error);
}

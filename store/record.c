// The writing half of store/placements.h.
#include <inttypes.h>

#include "store/checks.h"
#include "store/demands.h"
#include "store/filter.h"
#include "store/holds.h"
#include "store/placements.h"
#include "store/private/caveats.h"
#include "store/private/documents.h"
#include "store/private/events.h"
#include "store/private/file.h"
#include "store/private/held_devices.h"
#include "store/private/hold_state.h"
#include "store/private/origin.h"
#include "store/private/placement_row.h"
#include "store/private/rank_rows.h"
#include "store/private/resolved.h"
#include "store/private/runs.h"
#include "store/private/spare_rows.h"

// It counts from the later clock, so that a slow one does not make the hold shorter.
static int64_t expiry_of(struct store *store, const struct request *request)
{
    int64_t asked = 0, limit = store->setup.allocation_ends_at * SECOND;
    if (request->hold_seconds > 0) {
        int64_t now = MAX(store->now, file_clock(store));
        asked = now + MIN(request->hold_seconds, (END_OF_TIME - now) / SECOND) * SECOND;
    }
    return asked && limit ? MIN(asked, limit) : MAX(asked, limit);
}

// A run that gives no `hold` must not turn a held plan with a time limit into one without.
static int64_t choose_expiry(struct store *store, const struct request *request,
                             const struct recording *recording, int64_t replaced)
{
    const char *text = "SELECT expires_at FROM hold WHERE id = ?";
    int64_t kept = replaced && recording->run_identity && !request->hold_seconds
                       ? sql_first_integer(store, SQL_QUERY(store, text, sql_integer(replaced)))
                       : 0;
    return kept ? kept : expiry_of(store, request);
}

static void insert_placement(struct store *store, int64_t id, const struct placement *placement,
                             const struct recording *recording, const struct held_devices *held,
                             int64_t replaced, struct attempt_id attempt, int64_t expires_at)
{
    const struct plan *plan = &placement->plan;
    const struct request *request = plan->request;
    const struct placement_inputs *inputs = &recording->inputs;
    int64_t request_text = documents_add_request(store, inputs);
    int64_t cluster_text = inputs->cluster ? documents_add_cluster(store, inputs->cluster) : 0;
    int64_t host_list = resolved_add_host_list(store, plan->cluster);
    int64_t resolved_cluster = resolved_add_cluster(store, plan->cluster, host_list);
    int64_t resolved_request = resolved_add_request(store, inputs->resolved_request);
    int64_t results = resolved_add_results(store, request, &placement->results);
    int64_t ranks = 0;
    LIST_EACH (job, &request->jobs)
        ranks += (int64_t)job->replicas * job->ranks;

    SQL_RUN(store,
            "INSERT INTO placement(id, name, user, allocation, created_at, expires_at, replaced,"
            " cost, ranks, hosts, gpu_shares, request, cluster, host_list, machine, visibility,"
            " version, run, attempt, resolved_request, resolved_cluster, results, caveats,"
            " machine_id, first_id, spares, is_example)"
            " VALUES(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            sql_integer(id), sql_text(request->name), sql_text(store->setup.user),
            sql_text(store->setup.allocation), sql_integer(store->now), sql_optional(expires_at),
            sql_optional(replaced), sql_integer((int64_t)plan->cost), sql_integer(ranks),
            sql_integer(held->hosts), sql_integer((int64_t)held->gpu_shares),
            sql_integer(request_text), sql_optional(cluster_text), sql_integer(host_list),
            sql_text(store->setup.machine), sql_text(inputs->visibility),
            sql_text(DPENGINE_VERSION), sql_optional(attempt.run),
            attempt.run ? sql_integer(attempt.number) : sql_null(), sql_integer(resolved_request),
            sql_integer(resolved_cluster), sql_integer(results), caveats_pack(store->arena, plan),
            sql_text(store->setup.machine_id), sql_optional(placement_first_id(store, replaced)),
            sql_optional((int64_t)plan->spares.count), sql_optional(plan->cluster->is_example));
    rank_rows_write(store, id, host_list, plan);
    spare_rows_write(store, id, plan);
}

static void insert_hold(struct store *store, int64_t id, const struct plan *plan,
                        const struct recording *recording, const struct held_devices *held,
                        int64_t run, int64_t expires_at)
{
    const struct request *request = plan->request;
    struct origin origin = origin_of_cluster(store, plan->cluster);
    SQL_RUN(store,
            "INSERT INTO hold(id, state, name, user, allocation, since, expires_at, held_plan, run,"
            " devices, " ORIGIN_COLUMNS ") VALUES(?,?,?,?,?,?,?,?,?,?,?,?,?)",
            sql_integer(id), sql_text(run ? "running" : "idle"), sql_text(request->name),
            sql_text(store->setup.user), sql_text(store->setup.allocation), sql_integer(store->now),
            sql_optional(expires_at), sql_integer(recording->is_held_plan), sql_optional(run),
            held->packed, sql_text(origin.cluster), sql_text(origin.local_host),
            sql_text(origin.machine_id));
}

bool store_record(struct store *store, struct placement *placement,
                  const struct recording *recording, struct error *error)
{
    const struct plan *plan = &placement->plan;
    const char *name = plan->request->name;
    struct held_plan old = {.id = recording->moves_from};
    if (!old.id && recording->is_held_plan &&
        !store_find_held_plan(store, name, plan->cluster, &old, error))
        return false;
    if (old.state == HOLD_RUNNING) {
        error_fail(error, STATUS_INPUT,
                   "placement %" PRId64 " of \"%s\" has live processes, so cannot be replaced",
                   old.id, name);
        return error_help(error, "stop its run first, or give this request another `name`");
    }
    int64_t id;
    struct attempt_id attempt = {.run = recording->run_id};
    if (!runs_choose_ids(store, name, &attempt.run, &id, error) || !store_unreserve(store, error))
        return false;

    struct held_devices held = held_devices_of_plan(store->arena, plan);
    if (!recording->run_identity) {
        attempt.run = 0;
    } else {
        runs_make_live(store, attempt.run, id, name, recording->run_identity, recording->command);
        attempt.number = recording->keeps_attempt
                             ? runs_move_attempt(store, attempt.run, old.id, id)
                             : runs_add_attempt(store, attempt.run, id);
    }
    int64_t expires_at = choose_expiry(store, plan->request, recording, old.id);
    insert_placement(store, id, placement, recording, &held, old.id, attempt, expires_at);
    insert_hold(store, id, plan, recording, &held, attempt.run, expires_at);
    if (old.id)
        hold_end(store, old.id, store->now, "replaced",
                 text_format(store->arena, "by placement %" PRId64, id));
    else if (!plan->cluster->is_example)
        demands_count(store, plan, id);
    events_add(store, store->now,
               (struct event_row){.kind = "placed", .placement_id = id, .name = name});
    if (!store_add_checks(store, id, &placement->checks, error))
        return false;
    store->recorded_id = placement->id = id;
    store->recorded_at = store->now;
    placement->user = store->setup.user;
    placement->created_at = store->now / SECOND;
    placement->expires_at = expires_at / SECOND;
    placement->replaced_id = old.id;
    placement->run_id = attempt.run;
    placement->attempt = (uint32_t)attempt.number;
    placement->first_id = placement_first_id(store, old.id);
    return true;
}

bool store_end(struct store *store, int64_t id, const char *reason, const char *detail,
               struct error *error)
{
    hold_end(store, id, store->now, reason, detail);
    return sql_succeeded(store, error);
}

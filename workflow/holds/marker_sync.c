#include "workflow/holds/marker_sync.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "store/held_plans.h"
#include "store/placements.h"
#include "workflow/holds/liveness.h"
#include "workflow/holds/queue_wake.h"

enum { LONGEST_REASON = 4096 };

// Names the store, and makes the key from that and from `record`, which is unique in the store.
static struct marker marker_new(struct arena *arena, const struct store *store,
                                enum marker_kind kind, const char *record)
{
    struct marker marker = {.kind = kind};
    marker_set_store(arena, &marker, store);
    const char *both = text_format(arena, "%s\n%s", marker.store, record);
    marker.key = hash_bytes(both, strlen(both));
    return marker;
}

static struct marker marker_of_plan(struct arena *arena, const struct store *store,
                                    const struct local_plan *plan)
{
    struct marker marker =
        marker_new(arena, store, MARKER_HOLD,
                   text_format(arena, "%" PRId64 " %" PRId64, plan->id, plan->since));
    marker.id = plan->id;
    marker.expires_at = plan->expires_at;
    // A lease must have a run's number, so a plan with no run makes one of its key.
    const char *number = text_format(arena, "%" PRIx64, marker.key >> 2 | UINT64_C(1) << 62);
    marker.lease = (struct lease){plan->run_identity ? plan->run_identity : number,
                                  .name = plan->name, .since = plan->since * 1000000};
    const struct held_host *host = &plan->host;
    for (const struct held_gpu *gpu = host->gpus; gpu < host->gpus + host->gpu_count; gpu++)
        LIST_ADD(arena, &marker.lease.gpus,
                 (struct leased_gpu){{host->name, gpu->uuid, gpu->physical},
                                     {host->name, gpu->parent_uuid, gpu->parent},
                                     .amount = gpu->amount});
    return marker;
}

static const char *drain_record(struct arena *arena, const struct drain *drain)
{
    struct device_ref device = drain->device;
    return text_format(arena, "%" PRId64 " %s %d %s", drain->since, device.host, device.physical,
                       device.uuid ? device.uuid : "");
}

static struct marker marker_of_drain(struct arena *arena, const struct store *store,
                                     const struct drain *drain)
{
    struct marker marker = marker_new(arena, store, MARKER_DRAIN, drain_record(arena, drain));
    marker.drain = *drain;
    marker.drain.reason = text_format(arena, "%.*s", LONGEST_REASON, drain->reason);
    return marker;
}

static bool has_key(const struct markers *markers, uint64_t key)
{
    LIST_EACH (marker, markers)
        if (marker->key == key)
            return true;
    return false;
}

static uint32_t drain_find_host(const struct drain *drain, const struct cluster *cluster)
{
    struct held_gpu gpu = {.uuid = drain->device.uuid};
    struct held_host host = {drain->device.host, .gpus = &gpu, gpu.uuid != NULL, drain->whereabouts,
                             cluster_names_differ(drain->cluster, cluster->name)};
    return held_host_place(&host, cluster);
}

static bool is_drain_of(const struct context *context, const struct drain *drain,
                        const struct cluster *cluster, uint32_t host)
{
    if (cluster)
        return drain_find_host(drain, cluster) == host;
    return drain->whereabouts == HOST_HERE ||
           (drain->whereabouts == HOST_AS_NAMED && device_ref_is_on(drain->device, context->host));
}

// Those of a cluster's host, or with no cluster of this machine.
static bool find_wanted(const struct context *context, struct arena *arena, struct store *store,
                        const struct cluster *cluster, uint32_t host, struct markers *wanted,
                        struct error *error)
{
    struct local_plans plans;
    struct drains drains;
    *wanted = (struct markers){0};
    if (!store_list_local_plans(store, cluster, host, &plans, error) ||
        !store_read_drains(store, &drains, error))
        return false;
    LIST_EACH (plan, &plans)
        LIST_ADD(arena, wanted, marker_of_plan(arena, store, plan));
    LIST_EACH (drain, &drains)
        if (is_drain_of(context, drain, cluster, host))
            LIST_ADD(arena, wanted, marker_of_drain(arena, store, drain));
    LIST_EACH (marker, wanted)
        marker->machine = context->host;
    return true;
}

bool markers_publish(const struct context *context, struct arena *arena, struct store *store,
                     struct error *error)
{
    struct markers wanted, present;
    if (!find_wanted(context, arena, store, NULL, NO_HOST, &wanted, error) ||
        (wanted.count && !markers_read(arena, &present, error)))
        return false;
    LIST_EACH (marker, &wanted)
        if (!has_key(&present, marker->key) && !marker_write(arena, marker, error))
            return false;
    return true;
}

bool markers_find_missing(const struct context *context, struct arena *arena, struct store *store,
                          const struct cluster *cluster, uint32_t host,
                          const struct markers *present, struct markers *missing,
                          struct error *error)
{
    struct markers wanted;
    *missing = (struct markers){0};
    if (!find_wanted(context, arena, store, cluster, host, &wanted, error))
        return false;
    LIST_EACH (marker, &wanted)
        if (!has_key(present, marker->key))
            LIST_ADD(arena, missing, *marker);
    return true;
}

struct settling {
    const struct context *context;
    struct arena *arena;
    struct store *store;
    const struct markers *given; // another box's; NULL to read this machine's
    struct markers spent;        // to be taken down once the transaction is over
    bool needs_writing, store_may_have_moved;
};

static bool record_end(struct settling *settling, const struct marker *marker, struct error *error)
{
    struct store *store = settling->store;
    struct arena *arena = settling->arena;
    if (marker->kind == MARKER_HOLD)
        return store_end(store, marker->id, "released",
                         text_format(arena, "by %s, from another store", marker->ended_by), error);
    struct drains drains;
    if (!store_read_drains(store, &drains, error))
        return false;
    const char *record = drain_record(arena, &marker->drain);
    LIST_EACH (drain, &drains)
        if (text_equal(drain_record(arena, drain), record) &&
            !store_lift_drain(store, drain, marker->ended_by, error))
            return false;
    return true;
}

// Its lease keeps other stores off the GPUs, and only the hold keeps its own store off them.
static bool has_live_run(struct settling *settling, const struct marker *marker)
{
    struct liveness_probe probe = {.arena = settling->arena};
    return marker->kind == MARKER_HOLD &&
           run_liveness(&probe, marker->lease.run_identity, -1) == LIVENESS_ALIVE;
}

static bool is_own(const struct settling *settling, const struct marker *marker)
{
    return marker->owner == geteuid() && text_equal(marker->machine, settling->context->host);
}

// Only its owner can tell. A path that is not UTF-8 was written with U+FFFD, and is never found.
static bool store_is_gone(const struct settling *settling, const struct marker *marker)
{
    return is_own(settling, marker) && !strstr(marker->store, "\uFFFD") &&
           access(marker->store, F_OK) != 0 && errno == ENOENT;
}

// Of a marker that the store does not know. A GPU that was drained stays bad without a store.
static bool is_abandoned(struct settling *settling, const struct marker *marker, bool writing)
{
    if (marker->kind == MARKER_DRAIN && !marker->ended_by)
        return false;
    if (store_is_gone(settling, marker))
        return settling->store_may_have_moved = true;
    struct marker own;
    marker_set_store(settling->arena, &own, settling->store);
    if (!is_own(settling, marker) || !text_equal(marker->store, own.store))
        return false;
    // Only the write lock shows that no command is about to commit it.
    settling->needs_writing = true;
    return writing;
}

// Of a hold's or a drain's marker.
static bool judge(struct settling *settling, const struct marker *marker, bool writing,
                  bool *is_spent, struct error *error)
{
    enum record_state state = marker_state(settling->store, marker);
    if (state != RECORD_STANDS) {
        *is_spent = state == RECORD_ENDED || is_abandoned(settling, marker, writing);
    } else if (!marker->ended_by) {
        *is_spent = store_is_gone(settling, marker);
        settling->store_may_have_moved |= *is_spent;
    } else if (!has_live_run(settling, marker)) {
        settling->needs_writing = true;
        *is_spent = writing;
        return !writing || record_end(settling, marker, error);
    }
    return true;
}

// Markers are sorted by key, with end markers first.
static bool ends_nothing(const struct markers *markers, const struct marker *end)
{
    const struct marker *last = end;
    while (last + 1 < markers->items + markers->count && last[1].key == end->key)
        last++;
    return last->kind == MARKER_END;
}

static bool sort_out(struct settling *settling, bool writing, struct error *error)
{
    struct markers markers = settling->given ? *settling->given : (struct markers){0};
    settling->spent.count = 0;
    if (!(writing ? store_begin_writing : store_begin_reading)(settling->store, error) ||
        (!settling->given && !markers_read(settling->arena, &markers, error)))
        return false;
    LIST_EACH (marker, &markers) {
        bool is_spent = false;
        if (marker->kind == MARKER_END)
            is_spent = marker->owner == geteuid() && ends_nothing(&markers, marker);
        else if (!judge(settling, marker, writing, &is_spent, error))
            return false;
        // Another user's marker can only be ended.
        if (is_spent && (marker->owner == geteuid() || marker_binds(marker)))
            LIST_ADD(settling->arena, &settling->spent, *marker);
    }
    // What stands gets a marker with the store's new path before it loses that with the old one.
    return (!settling->store_may_have_moved ||
            markers_publish(settling->context, settling->arena, settling->store, error)) &&
           store_commit(settling->store, error);
}

static bool find_spent(struct settling *settling, bool may_write, struct error *error)
{
    return sort_out(settling, false, error) &&
           (!settling->needs_writing || !may_write || sort_out(settling, true, error));
}

void markers_settle(const struct context *context, struct store *store, bool may_write)
{
    struct arena arena = {0};
    struct settling settling = {context, &arena, .store = store};
    struct error error = {.arena = &arena};
    struct markers markers;
    bool has_freed = false;
    if (markers_read(&arena, &markers, &error) && markers.count &&
        find_spent(&settling, may_write, &error))
        LIST_EACH (marker, &settling.spent) {
            bool is_down = marker_take_down(&arena, marker, &error);
            if (!is_down)
                context->on_warning(&error);
            has_freed |= is_down && marker->kind != MARKER_END;
        }
    store_rollback(store);
    if (has_freed)
        queue_wake();
    arena_free(&arena);
}

bool markers_find_spent(const struct context *context, struct arena *arena, struct store *store,
                        const struct markers *present, struct markers *spent, struct error *error)
{
    struct settling settling = {context, arena, store, .given = present};
    bool found = !present->count || find_spent(&settling, true, error);
    *spent = settling.spent;
    return found;
}

#include "workflow/audit/drain.h"

#include <inttypes.h>
#include <string.h>

#include "base/hostlist.h"
#include "engine/host_name.h"
#include "engine/rank_map.h"
#include "store/history.h"
#include "workflow/audit/drain_groups.h"
#include "workflow/audit/drain_target.h"
#include "workflow/audit/pool_markers.h"
#include "workflow/holds/marker_sync.h"
#include "workflow/holds/queue_wake.h"

enum { MOST_NOTICES = 20 };

struct drain_change {
    const struct context *context;
    struct store *store;
    LIST(struct drain_target) targets;
    struct named_boxes boxes;
    struct drains marked; // those of other stores that a resume leaves
    struct drains drains; // made or lifted
    struct strings notices;
};

#define ADD_NOTICE(change, ...)                            \
    LIST_ADD((change)->context->arena, &(change)->notices, \
             text_format((change)->context->arena, __VA_ARGS__))

static bool parse_targets(struct drain_change *change, const struct strings *typed,
                          struct error *error)
{
    LIST_EACH (text, typed) {
        struct drain_target target;
        if (!drain_target_parse(change->context, *text, &target, error))
            return false;
        LIST_ADD(change->context->arena, &change->targets, target);
    }
    return named_boxes_find(change->context, change->store, change->targets.items,
                            change->targets.count, &change->boxes, error);
}

// If the store last saw a UUID in another host, its index there says nothing about this host.
static struct drain drain_on(const struct drain_target *target, const char *host)
{
    struct device_ref gpu = target->selector.gpu;
    bool placed = !gpu.uuid || device_ref_is_on(gpu, host);
    bool is_here = target->says_this_machine || text_equal(host, target->alias);
    return (struct drain){{host, gpu.uuid, placed ? gpu.physical : UNKNOWN_GPU},
                          .whereabouts = is_here ? HOST_HERE : HOST_AS_NAMED};
}

// The store has no list of all hosts, so a mistyped name gets a notice and cannot be refused.
static bool note_unknown_devices(struct drain_change *change,
                                 const struct device_selector *selector, struct error *error)
{
    struct arena *arena = change->context->arena;
    const char *host = selector->hosts.items[0];
    if (selector->gpu.uuid) {
        if (!device_ref_is_on(selector->gpu, host))
            ADD_NOTICE(change,
                       "the store has no record of %s in %s, so this drain counts only "
                       "where a cluster gives that whole UUID",
                       selector->gpu.uuid, host);
        return true;
    }
    const struct cluster *pool = change->boxes.both.cluster;
    struct strings unseen, outside = {0};
    LIST_EACH (name, &selector->hosts)
        if (!pool || cluster_match_host(pool, *name) == NO_HOST)
            LIST_ADD(arena, &outside, *name);
    if (pool && outside.count && !host_names_match(outside.items[0], change->context->host))
        ADD_NOTICE(change, "the pool does not have %s, so that drain binds only this store's users",
                   hostlist_fold(arena, outside.items, outside.count));
    if (!store_find_unseen_hosts(change->store, &outside, &unseen, error))
        return false;
    if (unseen.count && !(unseen.count == 1 && text_equal(unseen.items[0], change->context->host)))
        ADD_NOTICE(change,
                   "no placement has used %s yet; a drain counts only under the name that "
                   "the cluster file gives",
                   hostlist_fold(arena, unseen.items, unseen.count));
    return true;
}

static bool note_holders(struct drain_change *change, const struct device_selector *selector,
                         struct error *error)
{
    struct filter filter = FILTER_ALL;
    filter.since = END_OF_TIME; // so only those that have not ended
    filter.devices = device_selector_filter(change->context->arena, selector);
    struct placement_rows rows;
    if (!store_list_placements(change->store, &filter, &rows, error))
        return false;
    LIST_EACH (row, &rows)
        ADD_NOTICE(change, "placement %" PRId64 " (%s, of %s) stays on what is drained until it %s",
                   row->id, row->name, row->user, row->running ? "ends" : "is planned again");
    return true;
}

static bool drain_all(struct drain_change *change, const char *reason, struct error *error)
{
    const struct context *context = change->context;
    // It reads before it writes, since writing would create a store even for a mistyped GPU.
    if (!store_begin_reading(change->store, error))
        return false;
    LIST_EACH (target, &change->targets)
        if (!drain_target_locate(context, change->store, target, error) ||
            !drain_target_exists(context, change->store, target, error))
            return false;
    if (!store_commit(change->store, error) || !store_begin_writing(change->store, error))
        return false;
    LIST_EACH (target, &change->targets) {
        drain_target_identify(context, target);
        if (!note_unknown_devices(change, &target->selector, error) ||
            !note_holders(change, &target->selector, error))
            return false;
        LIST_EACH (host, &target->selector.hosts) {
            struct drain drain = drain_on(target, *host);
            drain.reason = reason;
            drain.user = context->user;
            if (!store_drain(change->store, drain, error))
                return false;
            LIST_ADD(context->arena, &change->drains, drain);
        }
    }
    return markers_publish(context, context->arena, change->store, error) &&
           store_commit(change->store, error);
}

static struct drain_result result_of(struct drain_change *change)
{
    if (change->notices.count > MOST_NOTICES) {
        size_t left_out = change->notices.count - MOST_NOTICES;
        change->notices.count = MOST_NOTICES;
        ADD_NOTICE(change, "and %zu more; see `dpengine status`", left_out);
    }
    return (struct drain_result){drains_group(change->context->arena, &change->drains),
                                 change->notices};
}

// `consequence` is what it means if a box does not answer; NULL if the change has failed.
static void finish(struct drain_change *change, const char *consequence)
{
    const struct pool_store *both = &change->boxes.both;
    store_rollback(change->store);
    markers_settle(change->context, change->store, true);
    if (both->pool && consequence)
        box_markers_settle_all(both, change->boxes.is_named, consequence);
    if (both->pool)
        pool_close(both->pool);
    store_close(change->store);
}

bool drain_devices(const struct context *context, const struct strings *devices, const char *reason,
                   struct drain_result *result, struct error *error)
{
    if (!reason || !reason[strspn(reason, " \t\r\n")]) {
        error_fail(error, STATUS_INPUT, "a drain needs a reason");
        return error_help(error, "add one for whoever finds it later, such as --reason \"Xid 79\"");
    }
    struct drain_change change = {.context = context, .store = context_store(context)};
    bool drained = parse_targets(&change, devices, error) && drain_all(&change, reason, error);
    finish(&change, drained ? DRAIN_NOT_SHOWN : NULL);
    if (drained)
        *result = result_of(&change);
    return drained;
}

// After resuming one GPU, says what else keeps devices of its host out of service.
static bool note_remaining_drains(struct drain_change *change, struct error *error)
{
    struct arena *arena = change->context->arena;
    struct device_selector named = {.gpu.physical = NO_GPU};
    LIST_EACH (target, &change->targets)
        LIST_EACH (host, &target->selector.hosts)
            LIST_ADD(arena, &named.hosts, *host);
    struct device_filter hosts = device_selector_filter(arena, &named);
    struct drains all, rest = {0};
    if (!store_read_drains(change->store, &all, error))
        return false;
    LIST_EACH (drain, &change->marked)
        LIST_ADD(arena, &all, *drain);
    LIST_EACH (drain, &all)
        if (device_filter_admits_host(&hosts, drain->device.host))
            LIST_ADD(arena, &rest, *drain);
    struct drain_rows groups = drains_group(arena, &rest);
    LIST_EACH (group, &groups)
        ADD_NOTICE(change, "%s is still drained: %s", group->devices, group->reason);
    return true;
}

static bool is_asked_for(const struct drain_change *change, const struct drain *drain)
{
    LIST_EACH (target, &change->targets)
        LIST_EACH (host, &target->selector.hosts) {
            struct drain which = drain_on(target, *host);
            if (drain_covers(&which, drain))
                return true;
        }
    return false;
}

// Other stores learn of it from the end markers.
static bool resume_marked(struct drain_change *change, struct error *error)
{
    struct arena *arena = change->context->arena;
    struct markers markers;
    if (!markers_read(arena, &markers, error))
        return false;
    LIST_EACH (marker, &markers) {
        if (marker->kind != MARKER_DRAIN || !marker_binds(marker) ||
            marker_state(change->store, marker) != RECORD_UNKNOWN)
            continue;
        bool is_lifted = is_asked_for(change, &marker->drain);
        if (is_lifted && !marker_end(arena, marker, error))
            return false;
        LIST_ADD(arena, is_lifted ? &change->drains : &change->marked, marker->drain);
    }
    return true;
}

// The report that a marker is in lasts only until the box is next asked.
static struct markers copy_drains_of(struct drain_change *change, const struct box *box)
{
    struct arena *arena = change->context->arena;
    struct markers drains = {0};
    for (size_t i = 0; box->report && i < box->report->markers.count; i++) {
        const struct marker *marker = &box->report->markers.items[i];
        struct marker copy;
        if (marker->kind != MARKER_DRAIN || !marker_binds(marker) ||
            marker_state(change->store, marker) != RECORD_UNKNOWN ||
            !marker_parse(arena, marker_text(arena, marker), &copy))
            continue;
        copy.drain.user = text_format(arena, "%s", marker->drain.user);
        copy.drain.device.host = box->name;
        copy.drain.whereabouts = HOST_AS_NAMED;
        LIST_ADD(arena, &drains, copy);
    }
    return drains;
}

static bool resume_on_boxes(struct drain_change *change, struct error *error)
{
    struct pool *pool = change->boxes.both.pool;
    for (uint32_t host = 0; pool && host < pool_boxes(pool)->count; host++) {
        struct markers drains = copy_drains_of(change, &pool_boxes(pool)->items[host]);
        LIST_EACH (marker, &drains) {
            bool is_lifted = is_asked_for(change, &marker->drain);
            if (is_lifted && !box_marker_end(pool, host, marker, error))
                return false;
            LIST_ADD(change->context->arena, is_lifted ? &change->drains : &change->marked,
                     marker->drain);
        }
    }
    return true;
}

static bool resume_all(struct drain_change *change, struct error *error)
{
    // It reads before it writes, since writing would create a store with nothing to resume.
    struct store *store = change->store;
    struct drains drains;
    if (change->boxes.both.pool)
        box_markers_fetch(change->boxes.both.pool, change->boxes.is_named);
    if (!store_begin_reading(store, error) || !store_read_drains(store, &drains, error) ||
        (drains.count && (!store_commit(store, error) || !store_begin_writing(store, error))))
        return false;
    LIST_EACH (target, &change->targets)
        if (!drain_target_locate(change->context, store, target, error))
            return false;
    LIST_EACH (target, &change->targets)
        LIST_EACH (host, &target->selector.hosts)
            if (!store_resume(store, drain_on(target, *host), &change->drains, error))
                return false;
    return resume_marked(change, error) && resume_on_boxes(change, error) &&
           note_remaining_drains(change, error) && store_commit(store, error);
}

bool resume_devices(const struct context *context, const struct strings *devices,
                    struct drain_result *result, struct error *error)
{
    struct drain_change change = {.context = context, .store = context_store(context)};
    bool resumed = parse_targets(&change, devices, error) && resume_all(&change, error);
    finish(&change, resumed ? "its own users may still see the drain; once it answers, type this "
                              "command again"
                            : NULL);
    if (resumed)
        queue_wake();
    if (resumed)
        *result = result_of(&change);
    return resumed;
}

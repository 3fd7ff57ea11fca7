#include "workflow/audit/pool_markers.h"

#include <string.h>
#include <strings.h>

#include "engine/host_name.h"
#include "store/history.h"
#include "workflow/holds/lease.h"
#include "workflow/holds/queue_wake.h"
#include "workflow/pool/default_cluster.h"

// Loads the placement only if it may be on a pool, since that takes a while for a large one.
static bool load_if_on_pool(const struct context *context, struct store *store,
                            const struct placement_row *row, struct plan *plan)
{
    struct error ignored = {.arena = context->arena};
    struct placement placement;
    const char *text;
    bool is_on_pool = store_begin_reading(store, &ignored) &&
                      store_read_text(store, row->cluster_id, &text, &ignored) && text &&
                      strcasestr(text, "launcher") &&
                      store_load(store, row, &placement, &ignored) &&
                      cluster_is_pool(placement.plan.cluster);
    store_rollback(store);
    if (!is_on_pool)
        return false;
    struct cluster *cluster = COPY_ARRAY(context->arena, placement.plan.cluster, 1);
    cluster->local_host = cluster_match_host(cluster, context->host);
    cluster_find_this_machine(context, cluster);
    *plan = placement.plan;
    plan->cluster = cluster;
    return true;
}

void pool_markers_release(const struct context *context, struct store *store,
                          const struct placement_rows *rows)
{
    struct arena *arena = context->arena;
    LIST_EACH (row, rows) {
        struct plan plan;
        // Of one that had ended, the store no longer says whether it was a held plan.
        if (!(row->is_held_plan || row->ended_at) || !load_if_on_pool(context, store, row, &plan))
            continue;
        const struct lease *leases = leases_of_plan(arena, &plan);
        bool *hosts = NEW_ARRAY(arena, bool, plan.cluster->hosts.count);
        for (uint32_t host = 0; host < plan.cluster->hosts.count; host++)
            hosts[host] = leases[host].gpus.count;
        box_markers_update(
            context, store, plan.cluster, hosts,
            text_format(arena,
                        "its other users may still see placement %jd as held; once it "
                        "answers, type `dpengine release %jd` again",
                        (intmax_t)row->id, (intmax_t)row->id));
    }
}

// Of each, only the key and the id are kept.
static bool find_named(const struct context *context, const struct markers *all, const char *ref,
                       bool force, struct markers *named, struct error *error)
{
    *named = (struct markers){0};
    LIST_EACH (marker, all) {
        const struct lease *lease = &marker->lease;
        if (marker->kind != MARKER_HOLD || !marker_binds(marker) ||
            strcmp(ref, text_format(context->arena, "%s/%s", lease->user, lease->name)))
            continue;
        if (!force && !text_equal(lease->user, context->user)) {
            error_fail(error, STATUS_INPUT, "%s belongs to %s", ref, lease->user);
            return error_help(error, "add --force to release it all the same; that is recorded");
        }
        LIST_ADD(context->arena, named, (struct marker){MARKER_END, marker->key, .id = marker->id});
    }
    return true;
}

// A plan has a marker on each of its boxes.
static void add_once(struct arena *arena, struct markers *ended, const struct marker *marker)
{
    LIST_EACH (earlier, ended)
        if (earlier->key == marker->key)
            return;
    LIST_ADD(arena, ended, *marker);
}

static bool end_on_boxes(const struct context *context, struct pool *pool, const char *ref,
                         bool force, struct markers *ended, struct error *error)
{
    box_markers_fetch(pool, NULL);
    for (uint32_t host = 0; host < pool_boxes(pool)->count; host++) {
        const struct box *box = &pool_boxes(pool)->items[host];
        struct markers named = {0};
        if (box->why_silent)
            context_notice(context,
                           "whatever %s has on %s stays held, since that did not answer: %s", ref,
                           box->name, box->why_silent);
        if (box->report && !find_named(context, &box->report->markers, ref, force, &named, error))
            return false;
        LIST_EACH (marker, &named) {
            if (!box_marker_end(pool, host, marker, error))
                return false;
            add_once(context->arena, ended, marker);
        }
    }
    return true;
}

bool pool_markers_release_named(const struct context *context, const char *ref, bool force,
                                struct release_rows *released, struct error *error)
{
    struct arena *arena = context->arena;
    struct markers all, here, ended = {0};
    if (!markers_read(arena, &all, error) || !find_named(context, &all, ref, force, &here, error))
        return false;
    LIST_EACH (marker, &here) {
        if (!marker_end(arena, marker, error))
            return false;
        add_once(arena, &ended, marker);
    }
    if (here.count)
        queue_wake();
    const struct cluster *cluster = default_pool_read(context);
    struct pool *pool = cluster ? pool_open(context, cluster, error) : NULL;
    bool is_ended = !cluster || (pool && end_on_boxes(context, pool, ref, force, &ended, error));
    if (pool)
        pool_close(pool);
    LIST_EACH (marker, &ended)
        LIST_ADD(arena, released, (struct release_row){.id = marker->id, ref});
    return is_ended;
}

static bool is_elsewhere(const struct context *context, const struct drain_target *target)
{
    const struct strings *hosts = &target->selector.hosts;
    return hosts->count != 1 || !host_names_match(hosts->items[0], context->host);
}

static const struct cluster *pool_of_placements(const struct context *context, struct store *store,
                                                const struct drain_target *target)
{
    struct error ignored = {.arena = context->arena};
    struct device_selector hosts = {target->selector.hosts, .gpu.physical = NO_GPU};
    struct filter filter = FILTER_ALL;
    filter.devices = device_selector_filter(context->arena, &hosts);
    filter.limit = 1;
    struct placement_rows rows = {0};
    bool has_read = hosts.hosts.count && store_begin_reading(store, &ignored) &&
                    store_list_placements(store, &filter, &rows, &ignored);
    store_rollback(store);
    struct plan plan;
    return has_read && rows.count && load_if_on_pool(context, store, rows.items, &plan)
               ? plan.cluster
               : NULL;
}

static bool has_gpu(const struct cluster *cluster, uint32_t host, struct device_ref gpu,
                    struct error *error)
{
    if (gpu.uuid || gpu.physical < (int32_t)cluster_kind(cluster, host)->gpus->count)
        return true;
    error_fail(error, STATUS_INPUT, "%s has no GPU %d", cluster->hosts.items[host].name,
               gpu.physical);
    return error_help(error, "`dpengine gpus` lists the pool's GPUs");
}

static bool name_boxes(const struct context *context, struct drain_target *target,
                       struct named_boxes *boxes, struct error *error)
{
    const struct cluster *cluster = boxes->both.cluster;
    struct device_selector *selector = &target->selector;
    struct device_ref by_uuid = {"", selector->gpu.uuid, MAX_GPUS};
    struct device device = cluster_find_device(cluster, by_uuid);
    if (device.host != NO_HOST && device.host != cluster->local_host) {
        selector->gpu = cluster_device_ref(cluster, device);
        if (!selector->hosts.count)
            LIST_ADD(context->arena, &selector->hosts, selector->gpu.host);
    }
    LIST_EACH (name, &selector->hosts) {
        uint32_t host = cluster_match_host(cluster, *name);
        if (host == NO_HOST)
            continue;
        if (host == cluster->local_host && !host_names_match(*name, context->host))
            target->alias = *name;
        if (host != cluster->local_host && !has_gpu(cluster, host, selector->gpu, error))
            return false;
        boxes->is_named[host] = host != cluster->local_host;
    }
    return true;
}

bool named_boxes_find(const struct context *context, struct store *store,
                      struct drain_target *targets, size_t count, struct named_boxes *boxes,
                      struct error *error)
{
    const struct cluster *cluster = NULL;
    bool has_tried_default = false;
    *boxes = (struct named_boxes){0};
    for (size_t i = 0; i < count && !cluster && !context->allocation; i++) {
        if (!is_elsewhere(context, &targets[i]))
            continue;
        cluster = has_tried_default ? NULL : default_pool_read(context);
        cluster = cluster ? cluster : pool_of_placements(context, store, &targets[i]);
        has_tried_default = true;
    }
    if (!cluster)
        return true;
    *boxes = (struct named_boxes){{context, store, pool_open(context, cluster, error), cluster},
                                  NEW_ARRAY(context->arena, bool, cluster->hosts.count)};
    for (size_t i = 0; i < count && boxes->both.pool; i++)
        if (!name_boxes(context, &targets[i], boxes, error))
            return false;
    return boxes->both.pool;
}

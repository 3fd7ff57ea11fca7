// Showing the store's held plans and drains on the boxes.
#include "engine/host_name.h"
#include "store/attempts.h"
#include "workflow/holds/marker_sync.h"
#include "workflow/plan/boxes/state.h"
#include "workflow/pool/silent_runs.h"

static struct pool_store boxes_with_store(const struct planner *planner)
{
    return (struct pool_store){planner->context, planner->store, planner->boxes->pool,
                               planner->inputs.cluster};
}

static uint64_t digest_of_markers(const struct markers *markers)
{
    uint64_t digest = 1;
    LIST_EACH (marker, markers)
        digest = digest * 31 + marker->key + marker->kind;
    return digest | 1;
}

void boxes_settle(struct planner *planner)
{
    struct pool_store both = boxes_with_store(planner);
    for (uint32_t host = 0; host < both.cluster->hosts.count && !planner->options.dry_run; host++) {
        const struct box_report *report = boxes_report(planner, host);
        struct box_use *use = &planner->boxes->uses[host];
        if (!report || use->settled == digest_of_markers(&report->markers) ||
            pool_is_answering(both.pool, host))
            continue;
        use->is_asked = true;
        struct error warning = {.arena = &planner->arena};
        if (!box_markers_settle(&both, host, &warning))
            planner->context->on_warning(&warning);
        report = boxes_box(planner, host)->report;
        use->settled = report ? digest_of_markers(&report->markers) : 0;
    }
}

bool boxes_abandon_silent_runs(struct planner *planner)
{
    struct pool_store both = boxes_with_store(planner);
    for (uint32_t host = 0; host < both.cluster->hosts.count; host++)
        planner->boxes->uses[host].is_asked |= boxes_report(planner, host) != NULL;
    return !planner->options.dry_run && silent_runs_abandon(&both);
}

// Without a machine id, only the cluster knows that a host under an alias is this machine.
static bool publish_under_alias(struct planner *planner, struct error *error)
{
    const struct cluster *cluster = planner->inputs.cluster;
    struct arena *arena = &planner->arena;
    struct markers present, missing;
    if (cluster->local_host == NO_HOST ||
        host_names_match(cluster->hosts.items[cluster->local_host].name, planner->context->host))
        return true;
    if (!markers_read(arena, &present, error) ||
        !markers_find_missing(planner->context, arena, planner->store, cluster, cluster->local_host,
                              &present, &missing, error))
        return false;
    LIST_EACH (marker, &missing)
        if (!marker_write(arena, marker, error))
            return false;
    return true;
}

bool boxes_publish(struct planner *planner, const struct plan *held, struct error *error)
{
    const struct cluster *cluster = planner->inputs.cluster;
    if (!cluster_is_pool(cluster))
        return true;
    struct error ignored = {.arena = &planner->arena};
    if (!publish_under_alias(planner, held ? error : &ignored) && held)
        return false;
    if (!planner->boxes || !held)
        return true;
    struct pool_store both = boxes_with_store(planner);
    const struct lease *leases = leases_of_plan(&planner->arena, held);
    for (uint32_t host = 0; host < cluster->hosts.count; host++)
        if (leases[host].gpus.count && host != cluster->local_host &&
            !box_markers_publish(&both, host, error))
            return error_note(error, "without its marker there, the plan would bind nobody else");
    return true;
}

void boxes_take_down_replaced(struct planner *planner)
{
    struct pool_store both = boxes_with_store(planner);
    const struct placing *placing = &planner->placing;
    bool *hosts = NEW_ARRAY(&planner->arena, bool, both.cluster->hosts.count);
    LIST_EACH (job, &placing->predecessor.rank_map)
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++) {
            struct device device = cluster_find_device(both.cluster, job->devices[i]);
            if (device.host != NO_HOST && device.physical != NO_GPU)
                hosts[device.host] = true;
        }
    struct strings spares = {0};
    struct error ignored = {.arena = &planner->arena};
    if (store_begin_reading(both.store, &ignored))
        store_read_spare_hosts(both.store, placing->predecessor.id, &spares, &ignored);
    store_rollback(both.store);
    LIST_EACH (name, &spares)
        if (cluster_match_host(both.cluster, *name) != NO_HOST)
            hosts[cluster_match_host(both.cluster, *name)] = true;
    LIST_EACH (device, &placing->run.avoided)
        hosts[device->host] &= device->physical != NO_GPU;
    box_markers_settle_all(&both, hosts,
                           "its other users see the replaced plan as held until your next "
                           "`dpengine status` reaches it");
}

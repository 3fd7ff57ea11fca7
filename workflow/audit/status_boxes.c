#include "workflow/audit/status_boxes.h"

#include "engine/host_name.h"
#include "store/holds.h"
#include "workflow/holds/run_identity.h"
#include "workflow/pool/box_markers.h"
#include "workflow/pool/default_cluster.h"
#include "workflow/pool/missing_gpus.h"
#include "workflow/pool/silent_runs.h"

static bool add_box(const struct pool_store *both, uint32_t host, struct status_boxes *boxes,
                    struct error *error)
{
    struct arena *arena = both->context->arena;
    const struct box *box = &pool_boxes(both->pool)->items[host];
    struct box_status status = {host, .name = box->name};
    if (!box_markers_settle(both, host, error))
        return false;
    if (!box->survey || box->survey->problem)
        return error_fail(
            error, STATUS_SYSTEM, "on %s: %s", box->name,
            text_printable(arena, box->survey ? box->survey->problem : box->report->refusal));
    const char *missing = missing_gpus_text(arena, both->cluster, host, box->survey->machine);
    if (missing)
        context_notice(both->context, "%s", missing);
    // The box's own lasts only as long as the login.
    if (!survey_parse(arena, survey_text(arena, box->survey), &status.survey, error))
        return false;
    LIST_ADD(arena, boxes, status);
    return true;
}

struct status_boxes status_boxes_survey(const struct context *context, struct store *store)
{
    struct status_boxes boxes = {.cluster = default_pool_read(context)};
    const struct cluster *cluster = boxes.cluster;
    if (!cluster)
        return boxes;
    struct error warning = {.arena = context->arena};
    struct pool_store both = {context, store, pool_open(context, cluster, &warning), cluster};
    if (!both.pool) {
        context->on_warning(&warning);
        return boxes;
    }
    for (uint32_t host = 0; host < cluster->hosts.count; host++)
        if (host != cluster->local_host)
            pool_ask(both.pool, host, PROXY_STATUS, NULL);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        if (host == cluster->local_host || add_box(&both, host, &boxes, &warning))
            continue;
        error_note(&warning, "of %s, only what this store holds is shown",
                   cluster->hosts.items[host].name);
        context->on_warning(&warning);
    }
    silent_runs_abandon(&both);
    pool_close(both.pool);
    return boxes;
}

bool status_boxes_read(const struct context *context, struct store *store,
                       struct status_boxes *boxes, struct error *error)
{
    if (!boxes->count)
        return true;
    struct usage *usage = usage_new(context->arena, boxes->cluster);
    if (!store_read_usage(store, usage, 0, error))
        return false;
    LIST_EACH (box, boxes) {
        struct occupancy_query query = {
            store, cluster_seen_from(context->arena, boxes->cluster, box->host),
            box->survey.machine, .leases = &box->survey.leases};
        box->occupancy = occupancy_add_box(context->arena, &query, usage, NULL);
    }
    return true;
}

const char *lease_typed_elsewhere(const struct context *context, const struct lease *lease)
{
    struct arena *arena = context->arena;
    const struct marker *marker = lease->marker;
    const char *host =
        marker ? marker->machine : run_identity_origin(arena, lease->run_identity).host;
    int64_t id = marker ? marker->id : lease->id;
    if (!host || host_names_match(host, context->host))
        return NULL;
    return id ? text_format(arena, "id %jd on %s", (intmax_t)id, host)
              : text_format(arena, "typed on %s", host);
}

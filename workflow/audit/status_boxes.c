#include "workflow/audit/status_boxes.h"

#include "store/holds.h"
#include "workflow/pool/box_markers.h"
#include "workflow/pool/default_cluster.h"

static bool add_box(const struct box_markers *sync, uint32_t host, struct status_boxes *boxes,
                    struct error *error)
{
    struct arena *arena = sync->context->arena;
    const struct box *box = &pool_boxes(sync->pool)->items[host];
    struct box_status status = {host, .name = box->name};
    if (!box_markers_settle(sync, host, error))
        return false;
    if (!box->survey || box->survey->problem)
        return error_fail(error, STATUS_SYSTEM, "on %s: %s", box->name,
                          text_printable(arena, box->survey ? box->survey->problem : box->report->refusal));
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
    struct box_markers sync = {context, store, pool_open(context, cluster, &warning), cluster};
    if (!sync.pool) {
        context->on_warning(&warning);
        return boxes;
    }
    for (uint32_t host = 0; host < cluster->hosts.count; host++)
        if (host != cluster->local_host)
            pool_ask(sync.pool, host, PROXY_SURVEY, NULL);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        if (host == cluster->local_host || add_box(&sync, host, &boxes, &warning))
            continue;
        error_note(&warning, "of %s, only what this store holds is shown",
                   cluster->hosts.items[host].name);
        context->on_warning(&warning);
    }
    pool_close(sync.pool);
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

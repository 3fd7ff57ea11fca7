#include "workflow/pool/box_markers.h"

#include "workflow/holds/marker_sync.h"

static const struct box_report *report_of(struct pool *pool, uint32_t host, struct error *error)
{
    const struct box_report *report = pool_await(pool, host);
    const struct box *box = &pool_boxes(pool)->items[host];
    if (!report)
        error_fail(error, STATUS_SYSTEM, "%s did not answer: %s", box->name,
                   box->why_silent ? box->why_silent : "the login has ended");
    return report;
}

static bool change(struct pool *pool, uint32_t host, enum proxy_verb verb, const char *marker,
                   struct error *error)
{
    pool_ask(pool, host, verb, marker);
    const struct box_report *report = report_of(pool, host, error);
    return report &&
           (!report->refusal || error_fail(error, STATUS_SYSTEM, "on %s: %s",
                                           pool_boxes(pool)->items[host].name, report->refusal));
}

// A report lasts only until the next, and so do its markers.
static struct strings texts_of(struct arena *arena, const struct markers *markers)
{
    struct strings texts = {0};
    LIST_EACH (marker, markers)
        LIST_ADD(arena, &texts, marker_text(arena, marker));
    return texts;
}

static bool change_all(struct pool *pool, uint32_t host, enum proxy_verb verb,
                       const struct strings *markers, struct error *error)
{
    LIST_EACH (marker, markers)
        if (!change(pool, host, verb, *marker, error))
            return false;
    return true;
}

static bool find_missing(const struct pool_store *both, uint32_t host, struct arena *arena,
                         struct strings *texts, struct error *error)
{
    const struct box_report *report = report_of(both->pool, host, error);
    struct markers missing;
    if (!report || !markers_find_missing(both->context, arena, both->store, both->cluster, host,
                                         &report->markers, &missing, error))
        return false;
    *texts = texts_of(arena, &missing);
    return true;
}

bool box_markers_publish(const struct pool_store *both, uint32_t host, struct error *error)
{
    struct arena scratch = {0};
    struct strings missing;
    bool published = find_missing(both, host, &scratch, &missing, error) &&
                     change_all(both->pool, host, PROXY_WRITE_MARKER, &missing, error);
    arena_free(&scratch);
    return published;
}

// What stands gets its marker first, since a store that was moved has new ones for the same holds.
static bool settle(const struct pool_store *both, uint32_t host, struct arena *arena,
                   struct error *error)
{
    struct store *store = both->store;
    const struct box_report *report = report_of(both->pool, host, error);
    struct markers spent;
    struct strings missing;
    if (!report ||
        !markers_find_spent(both->context, arena, store, &report->markers, &spent, error))
        return false;
    struct strings to_take_down = texts_of(arena, &spent);
    return store_begin_reading(store, error) && find_missing(both, host, arena, &missing, error) &&
           store_commit(store, error) &&
           (!missing.count ||
            (store_begin_writing(store, error) && box_markers_publish(both, host, error) &&
             store_commit(store, error))) &&
           change_all(both->pool, host, PROXY_TAKE_DOWN_MARKER, &to_take_down, error);
}

bool box_markers_settle(const struct pool_store *both, uint32_t host, struct error *error)
{
    struct arena scratch = {0};
    bool settled = settle(both, host, &scratch, error);
    store_rollback(both->store);
    arena_free(&scratch);
    return settled;
}

void box_markers_fetch(struct pool *pool, const bool *hosts)
{
    const struct boxes *boxes = pool_boxes(pool);
    for (uint32_t host = 0; host < boxes->count; host++)
        if ((!hosts || hosts[host]) && !boxes->items[host].is_this_machine)
            pool_ask(pool, host, PROXY_LIST_MARKERS, NULL);
    for (uint32_t host = 0; host < boxes->count; host++)
        if (!hosts || hosts[host])
            pool_await(pool, host);
}

void box_markers_settle_all(const struct pool_store *both, const bool *hosts,
                            const char *consequence)
{
    const struct boxes *boxes = pool_boxes(both->pool);
    box_markers_fetch(both->pool, hosts);
    for (uint32_t host = 0; host < boxes->count; host++) {
        struct error warning = {.arena = both->context->arena};
        if (!hosts[host] || boxes->items[host].is_this_machine ||
            box_markers_settle(both, host, &warning))
            continue;
        error_note(&warning, "%s", consequence);
        both->context->on_warning(&warning);
    }
}

void box_markers_update(const struct context *context, struct store *store,
                        const struct cluster *cluster, const bool *hosts, const char *consequence)
{
    struct error warning = {.arena = context->arena};
    struct pool_store both = {context, store, pool_open(context, cluster, &warning), cluster};
    if (!both.pool) {
        context->on_warning(&warning);
        return;
    }
    box_markers_settle_all(&both, hosts, consequence);
    pool_close(both.pool);
}

void box_markers_show_drains(const struct context *context, struct store *store,
                             const struct cluster *cluster, const struct device_checks *drained)
{
    if (!drained->count || !cluster_is_pool(cluster))
        return;
    bool *hosts = NEW_ARRAY(context->arena, bool, cluster->hosts.count);
    LIST_EACH (check, drained)
        if (cluster_match_host(cluster, check->device.host) != NO_HOST)
            hosts[cluster_match_host(cluster, check->device.host)] = true;
    box_markers_update(context, store, cluster, hosts, DRAIN_NOT_SHOWN);
}

bool box_marker_end(struct pool *pool, uint32_t host, const struct marker *marker,
                    struct error *error)
{
    return change(pool, host, PROXY_END_MARKER, marker_text(error->arena, marker), error);
}

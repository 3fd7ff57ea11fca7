#include "workflow/load.h"

#include "config/cluster_write.h"
#include "store/holds.h"
#include "store/placements.h"

bool placement_load(const struct context *context, struct store *store, const char *ref,
                    struct placement *placement, struct error *error)
{
    struct placement_row row;
    if (!store_find(store, ref, &row, error) || !store_load(store, &row, placement, error))
        return false;
    struct cluster *cluster = COPY_ARRAY(context->arena, placement->plan.cluster, 1);
    cluster->local_host = cluster_match_host(cluster, context->host);
    placement->plan.cluster = cluster;
    return true;
}

static bool read_others(struct arena *arena, struct store *store, const struct placement *placement,
                        const struct usage **others, struct error *error)
{
    struct usage *usage = placement->ended_at ? NULL : usage_new(arena, placement->plan.cluster);
    *others = usage;
    return !usage || store_read_usage(store, usage, placement->id, error);
}

bool placement_open_among_others(const struct context *context, const char *ref,
                                 struct placement *placement, const struct usage **others,
                                 struct error *error)
{
    struct store *store = context_store(context);
    bool loaded = store_begin_auditing(store, error) &&
                  placement_load(context, store, ref, placement, error) &&
                  (!others || read_others(context->arena, store, placement, others, error));
    store_close(store);
    return loaded;
}

bool placement_open(const struct context *context, const char *ref, struct placement *placement,
                    struct error *error)
{
    return placement_open_among_others(context, ref, placement, NULL, error);
}

const char *placement_open_request(const struct context *context, const char *ref,
                                   struct error *error)
{
    struct store *store = context_store(context);
    struct placement_row row;
    const char *text;
    bool found = store_begin_reading(store, error) && store_find(store, ref, &row, error) &&
                 store_read_text(store, row.request_id, &text, error);
    store_close(store);
    return found ? text : NULL;
}

const char *placement_open_cluster(const struct context *context, const char *ref,
                                   struct error *error)
{
    struct placement placement;
    if (!placement_open(context, ref, &placement, error))
        return NULL;
    return cluster_write(context->arena, placement.plan.cluster);
}

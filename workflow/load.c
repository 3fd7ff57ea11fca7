#include "workflow/load.h"

#include <inttypes.h>
#include <string.h>

#include "config/cluster.h"
#include "config/cluster_write.h"
#include "config/request.h"
#include "engine/host_name.h"
#include "store/holds.h"
#include "store/placements.h"

static const struct source *stored_source(struct arena *arena, int64_t id, const char *part,
                                          const char *text)
{
    struct source *source = NEW(arena, struct source);
    *source = (struct source){text_format(arena, "<%s of placement %" PRId64 ">", part, id), text,
                              strlen(text)};
    return source;
}

static bool find_origin(struct store *store, const char *ref, int64_t *id, struct origin *origin,
                        struct error *error)
{
    struct entry entry;
    if (!store_find(store, ref, &entry, error))
        return false;
    *id = entry.id;
    return store_read_origin(store, entry.id, origin, error);
}

bool placement_load(const struct context *context, struct store *store, const char *ref,
                    struct placement *placement, struct error *error)
{
    struct arena *arena = context->arena;
    int64_t id;
    struct origin origin;
    if (!find_origin(store, ref, &id, &origin, error))
        return false;
    const struct request_file *file =
        request_read(arena, stored_source(arena, id, "request", origin.request), error);
    if (!file)
        return false;
    if (!origin.cluster && !file->inline_cluster)
        return error_fail(error, STATUS_SYSTEM,
                          "the store has lost placement %" PRId64 "'s cluster", id);

    // `localhost` is the machine that planned, wherever the placement is looked at.
    struct cluster *cluster =
        origin.cluster ? cluster_read(arena, stored_source(arena, id, "cluster", origin.cluster),
                                      origin.machine, error)
                       : cluster_read_node(arena, file->inline_cluster, origin.machine, error);
    if (!cluster)
        return false;
    cluster->local_host =
        host_finder_find(&(struct host_finder){.arena = arena, .cluster = cluster}, context->host);
    return store_load(store, id, &file->request, cluster, placement, error);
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
    int64_t id;
    struct origin origin;
    bool found = store_begin_reading(store, error) && find_origin(store, ref, &id, &origin, error);
    store_close(store);
    return found ? origin.request : NULL;
}

const char *placement_open_cluster(const struct context *context, const char *ref,
                                   struct error *error)
{
    struct placement placement;
    if (!placement_open(context, ref, &placement, error))
        return NULL;
    return cluster_write(context->arena, placement.plan.cluster);
}

#include "workflow/audit/gpus.h"

#include "store/runs.h"
#include "workflow/audit/gpu_rows.h"
#include "workflow/pool/default_cluster.h"
#include "workflow/pool/pool.h"

struct gpu_viewer {
    const struct context *context;
    struct cluster *cluster; // NULL for this machine alone
    bool watches;
    struct pool *pool;           // NULL unless the cluster is one
    struct machine_watch *watch; // NULL in a pool, which has its own
};

// One reading.
struct gpu_reading {
    struct context context; // with the reading's arena
    struct usage *stored;
    struct box_facts **facts; // by host; NULL where there are none
    struct markers markers;   // this machine's
};

struct gpu_viewer *gpu_viewer_open(const struct context *context, const char *cluster_path,
                                   bool watches, struct error *error)
{
    struct gpu_viewer *viewer = NEW(context->arena, struct gpu_viewer);
    *viewer = (struct gpu_viewer){context, .watches = watches};
    if (!cluster_file_read(context, cluster_path, &viewer->cluster, NULL, error))
        return NULL;
    if (viewer->cluster && cluster_is_pool(viewer->cluster)) {
        cluster_find_this_machine(context, viewer->cluster);
        return (viewer->pool = pool_open(context, viewer->cluster, error)) ? viewer : NULL;
    }
    return !watches || (viewer->watch = machine_watch_new(context->arena, error)) ? viewer : NULL;
}

void gpu_viewer_close(struct gpu_viewer *viewer)
{
    if (viewer->pool)
        pool_close(viewer->pool);
    if (viewer->watch)
        machine_watch_end(viewer->watch);
}

static struct box_facts *facts_of(struct gpu_reading *reading, uint32_t host)
{
    if (!reading->facts[host])
        reading->facts[host] = NEW(reading->context.arena, struct box_facts);
    return reading->facts[host];
}

static bool survey_boxes(struct gpu_viewer *viewer, struct gpu_reading *reading,
                         struct error *error)
{
    const struct context *context = &reading->context;
    struct arena *arena = context->arena;
    const struct cluster *cluster = viewer->cluster;
    struct survey *own = NULL;
    if (!viewer->pool && (!cluster || cluster->local_host != NO_HOST)) {
        own = NEW(arena, struct survey);
        if (!(viewer->watch ? survey_take_again(context, viewer->watch, own, error)
                            : survey_take(context, own, error)))
            return false;
        cluster = cluster ? cluster : machine_cluster(arena, own->machine, context->host);
    }
    reading->stored = usage_new(arena, cluster);
    reading->facts = NEW_ARRAY(arena, struct box_facts *, cluster->hosts.count);
    if (own)
        facts_of(reading, cluster->local_host)->survey = own;
    if (!viewer->pool)
        return true;

    (viewer->watches ? pool_survey_again : pool_survey)(viewer->pool);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        const struct box *box = &pool_boxes(viewer->pool)->items[host];
        bool has_answered = box->survey && !box->why_silent;
        *facts_of(reading, host) = (struct box_facts){
            has_answered ? box->survey : NULL,
            .why_silent = has_answered || box->why_silent ? box->why_silent : "no answer yet"};
    }
    return true;
}

// Another user has released or resumed it, which the store learns only when it is next written.
static bool was_ended(struct store *store, const struct gpu_reading *reading, int64_t hold_id,
                      const struct drain *drain)
{
    LIST_EACH (marker, &reading->markers)
        if (marker->ended_by && marker->kind == (drain ? MARKER_DRAIN : MARKER_HOLD) &&
            (drain ? marker->drain.since == drain->since &&
                         marker->drain.device.physical == drain->device.physical
                   : marker->id == hold_id) &&
            marker_state(store, marker) == RECORD_STANDS)
            return true;
    return false;
}

static bool add_hold(struct store *store, struct gpu_reading *reading, const struct hold *hold,
                     struct error *error)
{
    const struct cluster *cluster = reading->stored->cluster;
    struct run_row run = {0};
    if (hold->state == HOLD_RUNNING && !store_read_run(store, hold->run_id, &run, error))
        return false;
    bool is_foreign = cluster_is_another(cluster, hold->cluster_name, hold->is_example);
    uint64_t gpus = 0;
    LIST_EACH (on_host, &hold->hosts)
        gpus += on_host->count;
    LIST_EACH (on_host, &hold->hosts) {
        uint32_t host = cluster_match_host(cluster, on_host->name);
        if (host != NO_HOST && on_host->count && (!is_foreign || host == cluster->local_host))
            LIST_ADD(reading->context.arena, &facts_of(reading, host)->holds,
                     (struct hold_on_host){hold, on_host, run.command,
                                           (uint32_t)(hold->gpu_shares / MAX(gpus, 1))});
    }
    return true;
}

static bool read_store(struct store *store, struct gpu_reading *reading, struct error *error)
{
    const struct cluster *cluster = reading->stored->cluster;
    struct holds holds;
    struct drains drains;
    if (!markers_read(reading->context.arena, &reading->markers, error) ||
        !store_begin_reading(store, error) || !store_read_usage(store, reading->stored, 0, error) ||
        !store_list_holds(store, &holds, error) || !store_read_drains(store, &drains, error))
        return false;
    LIST_EACH (hold, &holds)
        if (!hold->is_elsewhere && !was_ended(store, reading, hold->id, NULL) &&
            !add_hold(store, reading, hold, error))
            return false;
    LIST_EACH (drain, &drains) {
        uint32_t host =
            drain->device.uuid ? cluster_find_device(cluster, drain->device).host : NO_HOST;
        host = host == NO_HOST ? cluster_match_host(cluster, drain->device.host) : host;
        if (host != NO_HOST && !was_ended(store, reading, 0, drain))
            LIST_ADD(reading->context.arena, &facts_of(reading, host)->drains, drain);
    }
    return store_commit(store, error);
}

static struct box_rows rows_of_box(const void *source, uint32_t host, struct arena *arena)
{
    const struct gpu_reading *reading = source;
    const struct box_facts *facts = reading->facts[host];
    return box_rows_of(arena, reading->stored, host, facts ? facts : &(struct box_facts){0},
                       reading->context.now);
}

bool gpu_viewer_read(struct gpu_viewer *viewer, struct arena *arena, struct gpu_listing *listing,
                     struct error *error)
{
    struct gpu_reading *reading = NEW(arena, struct gpu_reading);
    reading->context = *viewer->context;
    reading->context.arena = arena;
    if (!survey_boxes(viewer, reading, error))
        return false;
    context_update_time(&reading->context);

    // Boxes that have been asked speak for themselves. For other hosts there is only the store.
    const struct cluster *cluster = reading->stored->cluster;
    bool needs_store = viewer->cluster && !viewer->pool;
    struct error warning = {.arena = arena};
    struct store *store = context_store(&reading->context);
    if (!needs_store)
        store_wait_briefly(store);
    bool read = read_store(store, reading, needs_store ? error : &warning);
    store_close(store);
    if (!read && needs_store)
        return false;
    *listing = (struct gpu_listing){cluster->hosts.count, rows_of_box, reading, warning.message,
                                    reading->context.now};
    return true;
}

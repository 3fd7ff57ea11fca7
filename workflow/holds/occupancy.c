#include "workflow/holds/occupancy.h"

#include "store/holds.h"
#include "workflow/holds/lease_folder.h"
#include "workflow/holds/marker.h"
#include "workflow/pods.h"

// The store has counted its own already.
static bool is_in_store(struct store *store, const struct lease *lease)
{
    return lease->marker ? marker_state(store, lease->marker) != RECORD_UNKNOWN
                         : store_answers_for_run(store, lease->run_identity);
}

static const char *holder_text(struct arena *arena, struct store *store, const struct lease *lease)
{
    return text_format(
        arena, "%s%s", lease_subject(arena, lease),
        lease_is_of_another_store(lease, store_file_path(store)) ? " in another store" : "");
}

static void add_leases(struct arena *arena, const struct occupancy_query *query,
                       const struct leases *leases, struct occupancy *occupancy)
{
    const char *own = query->own_lease ? own_lease_current(query->own_lease)->run_identity : NULL;
    struct usage *usage = occupancy->usage;
    LIST_EACH (lease, leases) {
        const struct marker *marker = lease->marker;
        bool takes = marker || (!lease->waiting && lease->gpus.count);
        if ((!takes && !lease->waiting) || text_equal(lease->run_identity, own) ||
            (takes && is_in_store(query->store, lease)))
            continue;
        LIST_ADD(arena, &occupancy->leases, *lease);
        if (marker && marker->kind == MARKER_DRAIN)
            drain_add_to_usage(&marker->drain, usage);
        else if (takes)
            lease_add_to_usage(lease, usage,
                               usage_name_holder(usage, holder_text(arena, query->store, lease)));
    }
}

static void add_endless(const struct occupancy *occupancy, struct usage *endless)
{
    LIST_EACH (lease, &occupancy->leases) {
        if (lease->marker && lease->marker->kind == MARKER_DRAIN)
            drain_add_to_usage(&lease->marker->drain, endless);
        else if (lease->marker && !lease->marker->expires_at)
            lease_add_to_usage(lease, endless, 0);
    }
    LIST_EACH (obstacle, &occupancy->obstacles)
        if (obstacle->kind == OBSTACLE_FAULT || obstacle->kind == OBSTACLE_SPLIT)
            usage_block(endless, obstacle->gpu, BLOCK_BUSY);
}

bool occupancy_read_endless(const struct occupancy_query *query, const struct occupancy *occupancy,
                            struct usage *endless, struct error *error)
{
    struct hold_selection selection = {query->own_placement, .only_endless = true};
    struct drains drains;
    if (!store_read_holds(query->store, endless, selection, error) ||
        !store_read_drains(query->store, &drains, error))
        return false;
    LIST_EACH (drain, &drains)
        drain_add_to_usage(drain, endless);
    add_endless(occupancy, endless);
    return true;
}

static bool read_leases(struct arena *arena, const struct occupancy_query *query,
                        struct leases *leases, struct error *error)
{
    if (query->leases) {
        *leases = *query->leases;
        return true;
    }
    return query->own_lease ? own_lease_lock(query->own_lease, arena, leases, error)
                            : lease_folder_read(arena, leases, error);
}

static bool read_store(const struct occupancy_query *query, struct usage *usage,
                       struct error *error)
{
    // On a login node, this saves `status` a pass over every hold.
    bool matters = !query->only_gpus;
    LIST_EACH (kind, &query->cluster->kinds)
        matters |= kind->gpus->count > 0;
    return !matters || store_read_usage(query->store, usage, query->own_placement, error);
}

bool occupancy_read(struct arena *arena, const struct occupancy_query *query,
                    struct occupancy *occupancy, struct error *error)
{
    struct occupancy found = {.usage = usage_new(arena, query->cluster)};
    struct leases leases;
    if (query->own_lease)
        own_lease_name_store(query->own_lease, store_file_path(query->store));
    if (!read_store(query, found.usage, error) || !read_leases(arena, query, &leases, error))
        return false;
    add_leases(arena, query, &leases, &found);
    if (!pods_read_usage(query->store, query->own_placement, query->own_gpus, found.usage, error))
        return false;
    if (query->queue_entry) {
        const struct lease *own = own_lease_current(query->own_lease);
        struct lease entry = *query->queue_entry;
        entry.run_identity = own->run_identity;
        entry.user = own->user;
        entry.since = own->since;
        entry.place.turn = own->place.turn;
        found.queue = queue_yield(&entry, query->kept, &leases, found.usage);
    }
    obstacles_add(arena, query, &leases, &found);
    *occupancy = found;
    return true;
}

struct occupancy occupancy_add_box(struct arena *arena, const struct occupancy_query *query,
                                   struct usage *usage, struct usage *endless)
{
    const struct cluster *cluster = usage->cluster;
    struct occupancy found = {.usage = usage};
    usage->cluster = query->cluster;
    add_leases(arena, query, query->leases, &found);
    obstacles_add(arena, query, query->leases, &found);
    usage->cluster = cluster;
    if (endless) {
        endless->cluster = query->cluster;
        add_endless(&found, endless);
        endless->cluster = cluster;
    }
    return found;
}

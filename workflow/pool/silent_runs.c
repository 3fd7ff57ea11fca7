#include "workflow/pool/silent_runs.h"

#include "store/holds.h"
#include "store/silent_runs.h"
#include "workflow/holds/lease_folder.h"
#include "workflow/holds/queue_wake.h"

static bool has_lease(const struct leases *leases, const struct silent_run *run)
{
    LIST_EACH (lease, leases)
        if (!lease->marker && text_equal(lease->run_identity, run->identity))
            return true;
    return false;
}

static bool survey_lacks(const struct box *box, const struct silent_run *run)
{
    return box->survey && !has_lease(&box->survey->leases, run);
}

static bool is_gone_from(const struct pool_store *both, struct arena *arena, const char *name,
                         const struct silent_run *run)
{
    uint32_t host = cluster_match_host(both->cluster, name);
    if (host == NO_HOST)
        return false;
    const struct box *box = &pool_boxes(both->pool)->items[host];
    struct leases leases;
    if (box->is_this_machine)
        return lease_folder_read(arena, &leases, &(struct error){.arena = arena}) &&
               !has_lease(&leases, run);
    if (pool_is_answering(both->pool, host) || !survey_lacks(box, run))
        return false;
    // By a slow clock, a run that began after that survey would seem silent.
    pool_ask(both->pool, host, PROXY_LIST_MARKERS, NULL);
    return pool_await(both->pool, host) && survey_lacks(box, run);
}

static bool is_gone(const struct pool_store *both, struct arena *arena, const struct holds *holds,
                    const struct silent_run *run)
{
    LIST_EACH (hold, holds) {
        if (hold->id != run->placement_id)
            continue;
        LIST_EACH (host, &hold->hosts)
            if (!is_gone_from(both, arena, host->name, run))
                return false;
        return true;
    }
    return false;
}

bool silent_runs_abandon(const struct pool_store *both)
{
    struct store *store = both->store;
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct silent_runs runs = {0};
    struct holds holds = {0};
    bool has_ended_any = false;
    bool is_read =
        store_begin_reading(store, &error) && store_list_silent_runs(store, &runs, &error) &&
        (!runs.count || store_list_holds(store, &holds, &error)) && store_commit(store, &error);
    LIST_EACH (run, &runs) {
        has_ended_any |=
            is_read && is_gone(both, &arena, &holds, run) && store_begin_writing(store, &error) &&
            store_abandon_silent_run(store, run, &error) && store_commit(store, &error);
        store_rollback(store);
    }
    store_rollback(store);
    if (has_ended_any)
        queue_wake();
    arena_free(&arena);
    return has_ended_any;
}

#include "workflow/run/wait.h"

#include <math.h>
#include <stdlib.h>

#include "base/map.h"
#include "store/runs.h"
#include "workflow/run/remote_command.h"
#include "workflow/run/run_watch.h"
#include "workflow/run/whereabouts.h"

enum { MOST_IDS_AT_ONCE = 2000 }; // so that they fit a command line

struct waiter {
    const struct context *context;
    struct store *store;
    struct run_watch watch;
    struct run_origin here;
    struct run_rows *runs;
    bool stays_local;
    struct map seen_to_end; // the ids that another host has waited for
    const char *silent_host;
};

static bool read_again(struct store *store, struct run_row *run, struct error *error)
{
    intmax_t id = run->id;
    if (!store_begin_reading(store, error) || !store_read_run(store, id, run, error) ||
        !store_commit(store, error))
        return false;
    return run->id || error_fail(error, STATUS_SYSTEM, "run %jd has gone from the store", id);
}

static bool was_seen_to_end(const struct waiter *waiter, const struct run_row *run)
{
    return map_find(&waiter->seen_to_end, &run->id, sizeof run->id) != MAP_ABSENT;
}

// Only that host can tell if a run's dpengine is killed. It prints the ids that it has waited for.
static void let_host_wait(struct waiter *waiter, const struct run_row *first)
{
    struct arena *arena = waiter->context->arena;
    struct remote_command command = remote_command_new(waiter->context, first->host, "wait");
    for (const struct run_row *run = first; run < waiter->runs->items + waiter->runs->count; run++)
        if (run_is_live(run) && text_equal(run->host, first->host) &&
            command.words.count < MOST_IDS_AT_ONCE)
            LIST_ADD(arena, &command.words, text_format(arena, "%jd", (intmax_t)run->id));
    struct error error = {.arena = arena};
    if (remote_command_run(arena, &command, &error)) {
        char *rest = text_format(arena, "%s", command.output);
        for (int64_t id; (id = strtoll(rest, &rest, 10));)
            map_add(arena, &waiter->seen_to_end, COPY_ARRAY(arena, &id, 1), sizeof id, 0);
    }
    if (was_seen_to_end(waiter, first))
        return;
    waiter->silent_host = first->host;
    context_notice(waiter->context, "%s; this waits until the store shows the end of %s",
                   error.message ? error.message
                                 : text_format(arena, "%s cannot read the store", first->host),
                   run_subject(arena, first));
}

// Slurm's own clients tell the store when a job has ended.
static bool should_ask_host(const struct waiter *waiter, const struct run_row *run)
{
    return !waiter->stays_local && !run->allocation && !was_seen_to_end(waiter, run) &&
           text_equal(run->user, waiter->context->user) &&
           !text_equal(run->host, waiter->silent_host) &&
           run_is_elsewhere(waiter->context, &waiter->here, run);
}

static bool wait_for(struct waiter *waiter, struct run_row *run, struct error *error)
{
    if (run_is_live(run) && !read_again(waiter->store, run, error))
        return false;
    if (run_is_live(run) && should_ask_host(waiter, run))
        let_host_wait(waiter, run);
    while (run_is_live(run)) {
        // A leader that ends in the usual way has recorded that first, so the row is read after.
        const char *identity = run->identity;
        bool has_died = was_seen_to_end(waiter, run) ||
                        run_watch_leader(&waiter->watch, run) == LEADER_HAS_DIED;
        if (!read_again(waiter->store, run, error))
            return false;
        if (!text_equal(identity, run->identity))
            continue;
        if (has_died && !run->cancelled_by)
            run->state = RUN_WAS_ABANDONED;
        else
            run_watch_sleep(&waiter->watch, INFINITY);
        if (waiter->watch.reader_has_gone)
            return error_fail(error, STATUS_SYSTEM, "nothing reads the output");
    }
    return true;
}

bool runs_wait(const struct context *context, const struct strings *refs, bool stays_local,
               struct run_rows *runs, struct error *error)
{
    struct waiter waiter = {context,
                            context_store(context),
                            {context, .ends_with_reader = stays_local},
                            run_origin_here(context->arena),
                            runs,
                            .stays_local = stays_local};
    bool ok = store_begin_auditing(waiter.store, error) &&
              runs_find(context->arena, waiter.store, refs, true, runs, error) &&
              store_commit(waiter.store, error);
    for (size_t i = 0; ok && i < runs->count; i++)
        ok = wait_for(&waiter, &runs->items[i], error);
    // Other hosts learn of a death here only from the store.
    struct error ignored = {.arena = context->arena};
    if (ok && stays_local && store_begin_auditing(waiter.store, &ignored))
        store_commit(waiter.store, &ignored);
    run_watch_end(&waiter.watch);
    store_close(waiter.store);
    return ok;
}

#include "workflow/audit/release.h"

#include <inttypes.h>
#include <string.h>

#include "store/attempts.h"
#include "store/events.h"
#include "store/history.h"
#include "store/holds.h"
#include "workflow/audit/pool_markers.h"
#include "workflow/holds/marker_sync.h"
#include "workflow/holds/queue_wake.h"

// NULL if it can be released without --force.
static const char *why_force_is_needed(const struct context *context,
                                       const struct placement_row *row)
{
    bool foreign = !text_equal(row->user, context->user);
    if (row->ended_at || !(foreign || row->running))
        return NULL;
    if (!foreign)
        return "has live processes";
    return text_format(context->arena, "belongs to %s%s", row->user,
                       row->running ? ", and has live processes" : "");
}

// A run keeps its id when it moves to another placement, so that id means the one that it is on.
static bool find_held(struct arena *arena, struct store *store, const char *ref,
                      struct placement_row *row, struct error *error)
{
    struct placement_ids ids = {0};
    if (!store_find(store, ref, row, error) ||
        (row->ended_at && row->id == row->run_id &&
         !store_list_run_placements(store, row->run_id, &ids, error)))
        return false;
    return !ids.count ||
           store_find(store, text_format(arena, "%" PRId64, ids.items[ids.count - 1]), row, error);
}

static bool find_all(const struct context *context, struct store *store, const struct strings *refs,
                     bool force, struct placement_rows *rows, struct error *error)
{
    *rows = (struct placement_rows){0};
    struct map seen = {0};
    LIST_EACH (ref, refs) {
        struct placement_row *row = NEW(context->arena, struct placement_row);
        if (!find_held(context->arena, store, *ref, row, error))
            return false;
        const char *why_forced = why_force_is_needed(context, row);
        if (why_forced && !force) {
            error_fail(error, STATUS_INPUT, "placement %" PRId64 " (%s) %s", row->id, row->name,
                       why_forced);
            if (row->running)
                error_note(error,
                           "releasing it stops no process, and its GPUs stay taken until they end");
            if (row->running && text_equal(row->user, context->user))
                return error_help(error,
                                  "`dpengine cancel %" PRId64 "` stops them and frees the devices; "
                                  "--force ends only the hold",
                                  row->id);
            return error_help(error, "add --force to release it all the same; that is recorded");
        }
        uint32_t next = (uint32_t)rows->count;
        if (map_add(context->arena, &seen, &row->id, sizeof row->id, next) == next)
            LIST_ADD(context->arena, rows, *row);
    }
    return true;
}

static bool end_one(const struct context *context, struct store *store,
                    const struct placement_row *row, struct error *error)
{
    const char *why_forced = why_force_is_needed(context, row);
    struct event_row forced = {.kind = "forced", .placement_id = row->id, .name = row->name};
    if (why_forced)
        forced.detail =
            text_format(context->arena, "released with --force, though it %s", why_forced);
    return (!why_forced || store_add_event(store, forced, error)) &&
           store_end(store, row->id, "released", why_forced ? "with --force" : NULL, error);
}

// A name means its newest placement. If that is a run, an older held plan of the name may remain.
static bool note_held_plan(const struct context *context, struct store *store,
                           const struct placement_row *row, struct strings *notices,
                           struct error *error)
{
    struct held_plan held_plan;
    if (!store_find_held_plan(store, row->name, NULL, &held_plan, error))
        return false;
    if (held_plan.id && held_plan.id != row->id)
        LIST_ADD(context->arena, notices,
                 text_format(context->arena, "your placement %" PRId64 " of %s is still held",
                             held_plan.id, row->name));
    return true;
}

static bool any_held(const struct placement_rows *rows)
{
    LIST_EACH (row, rows)
        if (!row->ended_at)
            return true;
    return false;
}

// It reads before it writes, since writing would create a store even for a mistyped REF.
static bool release(const struct context *context, struct store *store, const struct strings *refs,
                    bool force, struct placement_rows *rows, struct strings *notices,
                    struct error *error)
{
    if (!store_begin_auditing(store, error) || !find_all(context, store, refs, force, rows, error))
        return false;
    if (any_held(rows) && (!store_commit(store, error) || !store_begin_writing(store, error) ||
                           !find_all(context, store, refs, force, rows, error)))
        return false;
    LIST_EACH (row, rows)
        if (!row->ended_at && !end_one(context, store, row, error))
            return false;
    LIST_EACH (row, rows)
        if (!note_held_plan(context, store, row, notices, error))
            return false;
    return store_commit(store, error);
}

bool release_placements(const struct context *context, const struct strings *refs, bool force,
                        struct release_result *result, struct error *error)
{
    struct store *store = context_store(context);
    struct placement_rows rows = {0};
    *result = (struct release_result){0};
    if (refs->count == 1 && strchr(refs->items[0], '/') &&
        !pool_markers_release_named(context, refs->items[0], force, &result->placements, error))
        return false;
    bool released = result->placements.count ||
                    release(context, store, refs, force, &rows, &result->notices, error);
    store_rollback(store);
    markers_settle(context, store, true);
    if (released)
        pool_markers_release(context, store, &rows);
    store_close(store);
    if (!released)
        return false;
    queue_wake();
    LIST_EACH (row, &rows)
        if (row->running && !row->ended_at)
            LIST_ADD(context->arena, &result->notices,
                     text_format(context->arena,
                                 "placement %" PRId64
                                 "'s GPUs stay taken while any of its processes lives; "
                                 "%s can stop them with `dpengine cancel %" PRId64 "`",
                                 row->id, text_equal(row->user, context->user) ? "you" : row->user,
                                 row->id));
    LIST_EACH (row, &rows)
        LIST_ADD(context->arena, &result->placements,
                 (struct release_row){row->id, row->name, row->ended_at ? row->end_reason : NULL});
    return true;
}

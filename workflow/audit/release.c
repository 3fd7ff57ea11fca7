#include <inttypes.h>

#include "report/escape.h"
#include "store/events.h"
#include "store/history.h"
#include "store/holds.h"
#include "workflow/audit/audit.h"

// Why releasing it needs --force; NULL if it does not.
static const char *objection_to(const struct context *context, const struct entry *entry)
{
    bool foreign = !text_equal(entry->user, context->user);
    if (entry->ended_at || !(foreign || entry->running))
        return NULL;
    if (!foreign)
        return "has live processes";
    return text_format(context->arena, "belongs to %s%s", entry->user,
                       entry->running ? ", and has live processes" : "");
}

static bool find_all(const struct context *context, struct store *store, const struct strings *refs,
                     bool force, struct entries *entries, struct error *error)
{
    *entries = (struct entries){0};
    struct map seen = {0};
    LIST_EACH (ref, refs) {
        struct entry *entry = NEW(context->arena, struct entry);
        if (!store_find(store, *ref, entry, error))
            return false;
        const char *objection = objection_to(context, entry);
        if (objection && !force) {
            error_fail(error, STATUS_INPUT, "placement %" PRId64 " (%s) %s", entry->id, entry->name,
                       objection);
            if (entry->running)
                error_note(error,
                           "releasing it stops no process, and lets others have its devices");
            return error_help(error, "add --force to release it all the same; that is recorded");
        }
        uint32_t next = (uint32_t)entries->count;
        if (map_add(context->arena, &seen, &entry->id, sizeof entry->id, next) == next)
            LIST_ADD(context->arena, entries, *entry);
    }
    return true;
}

static bool end_one(const struct context *context, struct store *store, const struct entry *entry,
                    struct error *error)
{
    const char *objection = objection_to(context, entry);
    struct event forced = {.kind = "forced", .placement_id = entry->id, .name = entry->name};
    if (objection)
        forced.detail =
            text_format(context->arena, "released with --force, though it %s", objection);
    return (!objection || store_add_event(store, forced, error)) &&
           store_end(store, entry->id, "released", objection ? "with --force" : NULL, error);
}

// A name means its newest placement, which may be a run that has ended beside a plan that has not.
static bool tell_of_standing(const struct context *context, struct store *store,
                             const struct entry *entry, struct strings *notices,
                             struct error *error)
{
    struct standing standing;
    if (!store_find_standing(store, entry->name, &standing, error))
        return false;
    if (standing.id && standing.id != entry->id)
        LIST_ADD(context->arena, notices,
                 text_format(context->arena, "your placement %" PRId64 " of %s is still held",
                             standing.id, entry->name));
    return true;
}

static bool any_held(const struct entries *entries)
{
    LIST_EACH (entry, entries)
        if (!entry->ended_at)
            return true;
    return false;
}

// It looks before it writes, so that a mistake makes no store.
static bool release(const struct context *context, struct store *store, const struct strings *refs,
                    bool force, struct entries *entries, struct strings *notices,
                    struct error *error)
{
    if (!store_begin_auditing(store, error) ||
        !find_all(context, store, refs, force, entries, error))
        return false;
    if (any_held(entries) && (!store_commit(store, error) || !store_begin_writing(store, error) ||
                              !find_all(context, store, refs, force, entries, error)))
        return false;
    LIST_EACH (entry, entries)
        if (!entry->ended_at && !end_one(context, store, entry, error))
            return false;
    LIST_EACH (entry, entries)
        if (!tell_of_standing(context, store, entry, notices, error))
            return false;
    return store_commit(store, error);
}

bool audit_release(const struct context *context, const struct strings *refs, bool force,
                   struct error *error)
{
    struct store *store = context_store(context);
    struct entries entries;
    struct strings notices = {0};
    bool released = release(context, store, refs, force, &entries, &notices, error);
    store_close(store);
    if (!released)
        return false;

    struct terminal terminal = terminal_open(stdout);
    LIST_EACH (entry, &entries) {
        const char *name = escape_terminal(context->arena, entry->name);
        if (entry->ended_at)
            terminal_print(&terminal, STYLE_PLAIN,
                           "Placement %" PRId64 " (%s) has already ended: %s.\n", entry->id, name,
                           entry->end_reason);
        else
            terminal_print(&terminal, STYLE_PLAIN, "Released placement %" PRId64 " (%s).\n",
                           entry->id, name);
    }
    fflush(stdout);
    LIST_EACH (notice, &notices)
        context_notice(context, "%s", *notice);
    return true;
}

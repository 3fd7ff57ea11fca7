#include "workflow/audit/status_queue.h"

#include <inttypes.h>
#include <string.h>

#include "engine/host_name.h"
#include "workflow/audit/status_boxes.h"
#include "workflow/holds/marker.h"
#include "workflow/holds/queue.h"
#include "workflow/holds/run_identity.h"

enum { NANOSECONDS = 1000000000 };

// Leaves each entry the id that it has in this store, if any. Gives each run's entry, or NULL.
static const struct lease **match_runs(const struct context *context, struct leases *entries,
                                       const struct run_rows *runs)
{
    struct arena *arena = context->arena;
    struct map index = {0};
    LIST_EACH (run, runs) {
        map_add(arena, &index, &run->id, sizeof run->id, run - runs->items);
        if (run->identity && !run->sweep)
            map_add(arena, &index, run->identity, strlen(run->identity), run - runs->items);
    }
    const struct lease **entry_of = NEW_ARRAY(arena, const struct lease *, runs->count);
    LIST_EACH (entry, entries) {
        uint32_t run = map_find(&index, entry->run_identity, strlen(entry->run_identity));
        if (run == MAP_ABSENT && entry->store &&
            !lease_is_of_another_store(entry, context->store_path))
            run = map_find(&index, &entry->id, sizeof entry->id);
        // Each box of a pool may have a store of its own at one path.
        const char *host = run_identity_origin(arena, entry->run_identity).host;
        if (run != MAP_ABSENT && host && !host_names_match(host, runs->items[run].host))
            run = MAP_ABSENT;
        const char *elsewhere = run == MAP_ABSENT ? lease_typed_elsewhere(context, entry) : NULL;
        if (elsewhere)
            entry->command = entry->command
                                 ? text_format(arena, "%s: %s", elsewhere, entry->command)
                                 : elsewhere;
        entry->id = run == MAP_ABSENT ? 0 : runs->items[run].id;
        if (run != MAP_ABSENT) {
            entry->command = runs->items[run].command;
            entry_of[run] = entry;
        }
    }
    return entry_of;
}

// One that sleeps has not looked since it came, but is no better off than the first of its kind.
static void note_stuck(struct arena *arena, struct leases *sorted)
{
    struct map firsts = {0};
    LIST_EACH (entry, sorted) {
        const char *kind = text_format(arena, "%s %" PRIx64, entry->user, entry->place.shape);
        const struct lease *first =
            sorted->items + map_add(arena, &firsts, kind, strlen(kind), entry - sorted->items);
        if (entry->place.is_asleep)
            entry->place.is_stuck = first != entry && entry->place.shape && first->place.is_stuck;
    }
}

static const char *detail_of(const struct lease *entry)
{
    if (entry->place.is_suspended)
        return "suspended, so others pass it";
    if (entry->place.is_stuck)
        return "needs what is drained or held with no end";
    return entry->command;
}

// A run has an entry on each box of a pool where it could start.
static struct leases first_entries(struct arena *arena, const struct leases *leases)
{
    struct leases entries = {0};
    struct map seen = {0};
    LIST_EACH (lease, leases)
        if (lease->waiting && map_add(arena, &seen, lease->run_identity,
                                      strlen(lease->run_identity), entries.count) == entries.count)
            LIST_ADD(arena, &entries, *lease);
    return entries;
}

// The store has such a run as waiting until its GPUs have passed their checks.
static bool has_gpus(const struct leases *leases, const struct run_row *run)
{
    LIST_EACH (lease, leases)
        if (!lease->waiting && lease->gpus.count && text_equal(lease->run_identity, run->identity))
            return true;
    return false;
}

struct status_rows status_queue_rows(const struct context *context, const struct leases *leases,
                                     const struct run_rows *runs)
{
    struct arena *arena = context->arena;
    struct leases entries = first_entries(arena, leases);
    entries = queue_sorted(arena, &entries);
    note_stuck(arena, &entries);
    const struct lease **entry_of = match_runs(context, &entries, runs);
    struct status_rows rows = {0}, elsewhere = {0};
    struct leases unqueued = {0};
    int64_t sweep = 0, sweep_wants = 0; // only a sweep's next line has an entry
    for (size_t i = runs->count; i-- > 0;) {
        const struct run_row *run = &runs->items[i];
        if (entry_of[i] && run->sweep) {
            sweep = run->sweep;
            sweep_wants = entry_of[i]->place.wanted_shares;
        }
        if (run->state != RUN_IS_WAITING || entry_of[i] || has_gpus(leases, run))
            continue;
        if (host_names_match(run->host, context->host))
            LIST_ADD(arena, &unqueued,
                     (struct lease){.user = run->user,
                                    .name = run->name,
                                    .id = run->id,
                                    .command = run->command,
                                    .since = run->accepted_at * NANOSECONDS,
                                    .place.wanted_shares = run->sweep == sweep ? sweep_wants : 0});
        else
            LIST_ADD(arena, &elsewhere,
                     (struct status_row){ROW_WAITING, run->id, run->name, run->user, .devices = "",
                                         .detail = text_format(arena, "on %s", run->host),
                                         .since = run->accepted_at});
    }
    LIST_EACH (entry, &unqueued)
        LIST_ADD(arena, &entries, *entry);
    struct leases ordered = queue_alternate(arena, &entries);
    LIST_EACH (entry, &ordered)
        LIST_ADD(arena, &rows,
                 (struct status_row){ROW_WAITING, entry->id, entry->name, entry->user,
                                     .devices = "", .detail = detail_of(entry),
                                     .since = entry->since / NANOSECONDS, .turn = rows.count + 1,
                                     .wanted_shares = (uint64_t)entry->place.wanted_shares});
    LIST_EACH (row, &elsewhere)
        LIST_ADD(arena, &rows, *row);
    return rows;
}

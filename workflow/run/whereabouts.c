#include "workflow/run/whereabouts.h"

#include <stdlib.h>
#include <string.h>

#include "store/runs.h"

static int by_id(const void *left, const void *right)
{
    const struct run_row *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static bool add_sweeps(struct arena *arena, struct store *store, size_t first,
                       struct run_rows *runs, struct error *error)
{
    int64_t added = 0;
    for (size_t i = first, end = runs->count; i < end; i++) {
        struct run_selection selection = {.sweep = runs->items[i].sweep};
        struct run_rows lines;
        if (!selection.sweep || selection.sweep == added || !run_is_live(&runs->items[i]))
            continue;
        if (!store_list_runs(store, NULL, selection, &lines, error))
            return false;
        LIST_EACH (line, &lines)
            LIST_ADD(arena, runs, *line);
        added = selection.sweep;
    }
    return true;
}

bool runs_find(struct arena *arena, struct store *store, const struct strings *refs,
               bool whole_sweeps, struct run_rows *runs, struct error *error)
{
    *runs = (struct run_rows){0};
    LIST_EACH (ref, refs) {
        size_t first = runs->count;
        if (!store_find_runs(store, *ref, runs, error))
            return false;
        bool is_name = text_equal(runs->items[first].name, *ref);
        if (whole_sweeps && is_name && !add_sweeps(arena, store, first, runs, error))
            return false;
    }
    qsort(runs->items, runs->count, sizeof *runs->items, by_id);
    size_t kept = 0;
    LIST_EACH (run, runs)
        if (!kept || runs->items[kept - 1].id != run->id)
            runs->items[kept++] = *run;
    runs->count = kept;
    return true;
}

const char *run_subject(struct arena *arena, const struct run_row *run)
{
    return text_format(arena, "run %jd (%s)", (intmax_t)run->id, run->name);
}

bool run_is_in_sight(struct arena *arena, const struct run_origin *here, const char *identity)
{
    struct run_origin there = run_identity_origin(arena, identity);
    return text_equal(there.boot, here->boot) && run_origin_sees(here, &there);
}

bool run_is_elsewhere(const struct context *context, const struct run_origin *here,
                      const struct run_row *run)
{
    return !text_equal(run->host, context->host) &&
           !(run->identity && run_is_in_sight(context->arena, here, run->identity));
}

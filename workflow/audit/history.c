#include "workflow/audit/history.h"

#include "store/checks.h"
#include "store/events.h"
#include "store/history.h"
#include "store/runs.h"

// The store may read a few records past the limit.
static size_t within_limit(const struct history_query *query, size_t count)
{
    return query->limit ? MIN(count, query->limit) : count;
}

// Someone who looks for a run that waits, or that was cancelled in the queue, tries `history`
// first.
static bool tell_of_unplaced_runs(const struct context *context, struct store *store,
                                  const struct filter *filter, struct error *error)
{
    struct run_rows runs;
    if (device_filter_is_set(&filter->devices) || filter->since > 0 || filter->until < END_OF_TIME)
        return true;
    if (!store_list_runs(store, filter, (struct run_selection){0}, &runs, error))
        return false;
    bool has_unplaced = false;
    LIST_EACH (run, &runs)
        has_unplaced |= !run->placement_id;
    if (has_unplaced)
        context_notice(context, "some runs have had no placement; --runs lists those too");
    return true;
}

bool history_list_placements(const struct context *context, const struct history_query *query,
                             bool is_for_table, struct placement_rows *rows, struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    *rows = (struct placement_rows){0};
    bool read = history_query_begin(context, query, store, &filter, error) &&
                store_list_placements(store, &filter, rows, error) &&
                (!is_for_table || tell_of_unplaced_runs(context, store, &filter, error));
    rows->count = within_limit(query, rows->count);
    if (read && is_for_table && !rows->count && context->cluster_path)
        context_notice(context, "any box that has another store has its own history");
    for (size_t i = 0; read && !is_for_table && i < rows->count; i++)
        read = store_read_text(store, rows->items[i].request_id, &rows->items[i].request, error);
    store_close(store);
    return read;
}

static bool find_sweep(struct store *store, const char *ref, int64_t *sweep, struct error *error)
{
    struct run_row run;
    if (!store_find_newest_run(store, ref, &run, error))
        return false;
    if ((*sweep = run.sweep))
        return true;
    error_fail(error, STATUS_INPUT, "run %jd (%s) is not part of a sweep", (intmax_t)run.id,
               run.name);
    return error_help(error, "give the id of any run that `run --each` started");
}

bool history_list_runs(const struct context *context, const struct history_query *query,
                       const char *sweep, bool only_failures, struct run_rows *rows,
                       struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    struct run_selection selection = {.only_failures = only_failures};
    bool read = history_query_begin(context, query, store, &filter, error) &&
                (!sweep || find_sweep(store, sweep, &selection.sweep, error)) &&
                store_list_runs(store, &filter, selection, rows, error);
    store_close(store);
    return read;
}

bool history_list_events(const struct context *context, const struct history_query *query,
                         struct event_rows *rows, struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    *rows = (struct event_rows){0};
    bool read = history_query_begin(context, query, store, &filter, error) &&
                store_list_events(store, &filter, rows, error);
    store_close(store);
    rows->count = within_limit(query, rows->count);
    return read;
}

bool history_list_findings(const struct context *context, const struct history_query *query,
                           const char *test, struct finding_rows *rows, struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    *rows = (struct finding_rows){0};
    bool read = history_query_begin(context, query, store, &filter, error) &&
                store_list_findings(store, &filter, test, rows, error);
    store_close(store);
    rows->count = within_limit(query, rows->count);
    return read;
}

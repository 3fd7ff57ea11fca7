#include "workflow/audit/trace.h"

#include <stdlib.h>

#include "store/history.h"

static struct trace_row trace_job(struct arena *arena, const struct placement_row *row,
                                  const struct job *job, bool on_gpu)
{
    struct trace_row traced = {
        .name = row->name,
        .submit = row->created_at,
        .duration = row->ended_at ? row->ended_at - row->created_at : TRACE_NO_DURATION,
        .replicas = job->replicas,
        .tasks = job->tasks,
        .cpus = job->cpus,
        .host_memory = job->host_memory,
    };
    if (!on_gpu)
        return traced;
    traced.gpus = job->devices_per_task;
    traced.share = job->share;
    traced.memory = job->memory + job->shard_memory;
    traced.models = job->models.count ? text_join(arena, &job->models, "|") : NULL;
    return traced;
}

// The request is read into `scratch`, which the caller frees.
static bool trace_placement(struct arena *arena, struct arena *scratch, struct store *store,
                            const struct placement_row *row, struct trace_rows *jobs,
                            struct error *error)
{
    const struct request *request;
    if (!store_read_request(store, scratch, row, &request, error))
        return false;

    // A request need not say which type of device a job gets, so this goes by what it got.
    struct rank_map rank_map = {0};
    if (request->jobs.count > 1 &&
        !store_read_rank_map_into(store, scratch, NULL, row->id, &rank_map, error))
        return false;
    for (size_t j = 0; j < request->jobs.count; j++) {
        const struct job *job = &request->jobs.items[j];
        if (job->colocate_with != NO_JOB)
            continue;
        bool on_gpu = j < rank_map.count ? rank_map.items[j].devices->physical != NO_GPU
                                         : row->gpu_shares > 0;
        struct trace_row traced = trace_job(arena, row, job, on_gpu);
        if (request->jobs.count > 1)
            traced.name = text_format(arena, "%s/%s", row->name, job->name);
        LIST_ADD(arena, jobs, traced);
    }
    return true;
}

// A run that has waited has a lower id than those that were placed in the meantime.
static int latest_placed_first(const void *left, const void *right)
{
    const struct placement_row *a = left, *b = right;
    if (a->created_ms != b->created_ms)
        return a->created_ms < b->created_ms ? 1 : -1;
    return (a->id < b->id) - (a->id > b->id);
}

bool trace_from_history(const struct context *context, const struct history_query *query,
                        struct trace_rows *jobs, struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    struct placement_rows rows = {0};
    *jobs = (struct trace_rows){0};
    bool read = history_query_begin(context, query, store, &filter, error);
    filter.without_runs = filter.without_examples = true;
    read = read && store_list_placements(store, &filter, &rows, error);
    if (rows.count)
        qsort(rows.items, rows.count, sizeof *rows.items, latest_placed_first);
    for (size_t i = rows.count; read && i--;) {
        struct arena scratch = {0};
        read = trace_placement(context->arena, &scratch, store, &rows.items[i], jobs, error);
        arena_free(&scratch);
    }
    store_close(store);

    int64_t start = jobs->count ? jobs->items[0].submit : 0;
    LIST_EACH (job, jobs)
        job->submit = job->submit - start;
    return read;
}

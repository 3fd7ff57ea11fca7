// The store's past as a trace: a row for each replica of each job that held devices of its own.
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "config/request.h"
#include "report/rows.h"
#include "store/history.h"
#include "workflow/audit/selection.h"

// What the trace says of a job. Texts are NULL where it asked for nothing.
struct traced_job {
    const char *name;
    const struct entry *entry;
    uint32_t replicas, tasks, gpus;
    const char *share, *memory, *cpus, *host_memory, *models;
};

struct traced_jobs {
    LIST_FIELDS(struct traced_job);
};

static struct traced_job trace_job(struct arena *arena, const struct entry *entry,
                                   const struct job *job, bool on_gpu)
{
    struct traced_job traced = {
        .name = entry->name,
        .entry = entry,
        .replicas = job->replicas,
        .tasks = job->tasks,
        .cpus = job->cpus ? units_thousandths(arena, job->cpus) : NULL,
        .host_memory = job->host_memory ? units_exact_size(arena, job->host_memory) : NULL,
    };
    if (!on_gpu)
        return traced;
    uint64_t memory = job->memory + job->shard_memory;
    traced.gpus = job->devices_per_task;
    traced.share = job->share ? units_thousandths(arena, job->share) : NULL;
    traced.memory = memory ? units_exact_size(arena, memory) : NULL;
    traced.models = job->models.count ? text_join(arena, &job->models, "|") : NULL;
    return traced;
}

// The request is parsed into `scratch`, which the caller frees.
static bool trace_placement(struct arena *arena, struct arena *scratch, struct store *store,
                            const struct entry *entry, struct traced_jobs *jobs,
                            struct error *error)
{
    const char *text;
    if (!store_read_text(store, entry->request_id, &text, error))
        return false;
    struct error fault = {.arena = scratch};
    const struct request_file *file =
        request_read(scratch, &(struct source){"request", text, strlen(text)}, &fault);
    if (!file)
        return error_fail(error, STATUS_SYSTEM,
                          "the request of placement %" PRId64 " cannot be read: %s", entry->id,
                          fault.message);

    // A request need not say which type of device a job gets, so this goes by what it got.
    const struct request *request = &file->request;
    struct rank_map rank_map = {0};
    if (request->jobs.count > 1 &&
        !store_read_rank_map_into(store, scratch, entry->id, &rank_map, error))
        return false;
    for (size_t j = 0; j < request->jobs.count; j++) {
        const struct job *job = &request->jobs.items[j];
        if (job->colocate_with != NO_JOB)
            continue;
        bool on_gpu = j < rank_map.count ? rank_map.items[j].devices->physical != NO_GPU
                                         : entry->gpu_shares > 0;
        struct traced_job traced = trace_job(arena, entry, job, on_gpu);
        if (request->jobs.count > 1)
            traced.name = text_format(arena, "%s/%s", entry->name, job->name);
        LIST_ADD(arena, jobs, traced);
    }
    return true;
}

static void print_trace(struct arena *arena, const struct traced_jobs *jobs)
{
    static const struct column columns[] = {
        {.name = "name"},
        {.name = "gpus"},
        {.name = "tasks"},
        {.name = "share"},
        {.name = "memory"},
        {.name = "cpus"},
        {.name = "host_memory"},
        {.name = "model"},
        {.name = "submit"},
        {.name = "duration"},
        {0},
    };
    struct terminal terminal = terminal_open(stdout);
    struct rows *rows = rows_begin(arena, &terminal, FORM_CSV, &(struct sheet){.columns = columns});
    LIST_EACH (job, jobs) {
        const struct entry *entry = job->entry;
        const struct cell cells[] = {
            cell_text(job->name),
            cell_integer(job->gpus),
            cell_integer(job->tasks),
            cell_text(job->share),
            cell_text(job->memory),
            cell_text(job->cpus),
            cell_text(job->host_memory),
            cell_text(job->models),
            cell_integer(MAX(entry->created_at - jobs->items[0].entry->created_at, 0)),
            entry->ended_at ? cell_integer(entry->ended_at - entry->created_at) : cell_null(),
        };
        for (uint32_t replica = 0; replica < job->replicas && !ferror(stdout); replica++)
            rows_add(rows, cells);
    }
    rows_end(rows);
}

bool audit_trace(const struct context *context, const struct history_options *options,
                 struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    struct entries entries = {0};
    struct traced_jobs jobs = {0};
    bool read = selection_begin(context, options, store, &filter, error) &&
                store_list_placements(store, &filter, &entries, error);
    for (size_t i = entries.count; read && i--;) {
        struct arena scratch = {0};
        read = trace_placement(context->arena, &scratch, store, &entries.items[i], &jobs, error);
        arena_free(&scratch);
    }
    store_close(store);
    if (read)
        print_trace(context->arena, &jobs);
    return read;
}

// The store's past as a trace: a row for each replica of each job that held devices of its own.
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "config/request.h"
#include "report/rows.h"
#include "store/history.h"
#include "workflow/audit/selection.h"

struct traced {
    const struct request *request;
    bool *on_cpu; // for each job
};

struct requests {
    LIST(const struct request *) parsed;
    struct map ids;
};

static const struct request *read_request(struct arena *arena, struct store *store,
                                          struct requests *requests, const struct entry *entry,
                                          struct error *error)
{
    uint32_t next = (uint32_t)requests->parsed.count;
    uint32_t index =
        map_add(arena, &requests->ids, &entry->request_id, sizeof entry->request_id, next);
    if (index != next)
        return requests->parsed.items[index];
    const char *text;
    if (!store_read_text(store, entry->request_id, &text, error))
        return NULL;
    struct source *source = NEW(arena, struct source);
    *source = (struct source){text_format(arena, "<request of placement %" PRId64 ">", entry->id),
                              text, strlen(text)};
    const struct request_file *file = request_read(arena, source, error);
    if (!file)
        return NULL;
    LIST_ADD(arena, &requests->parsed, &file->request);
    return &file->request;
}

// A request need not say which type of device a job gets, so this goes by what it got.
static bool find_types(struct arena *arena, struct store *store, const struct entry *entry,
                       struct traced *traced, struct error *error)
{
    size_t jobs = traced->request->jobs.count;
    traced->on_cpu = NEW_ARRAY(arena, bool, jobs);
    if (jobs == 1) {
        traced->on_cpu[0] = !entry->gpu_shares;
        return true;
    }
    struct arena scratch = {0};
    struct roster roster;
    bool read = store_read_roster_into(store, &scratch, entry->id, &roster, error);
    for (size_t j = 0; read && j < MIN(jobs, roster.count); j++)
        traced->on_cpu[j] = roster.items[j].devices[0].physical == NO_GPU;
    arena_free(&scratch);
    return read;
}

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

static void add_job(struct rows *rows, const struct entry *entry, const struct traced *traced,
                    size_t index, int64_t origin)
{
    struct arena arena = {0};
    const struct job *job = &traced->request->jobs.items[index];
    bool on_gpu = !traced->on_cpu[index];
    uint64_t memory = job->memory + job->shard_memory;
    const char *name = traced->request->jobs.count == 1
                           ? entry->name
                           : text_format(&arena, "%s/%s", entry->name, job->name);
    const struct cell cells[] = {
        cell_text(name),
        cell_integer(on_gpu ? job->devices_per_task : 0),
        cell_integer(job->tasks),
        cell_text(on_gpu && job->share ? units_thousandths(&arena, job->share) : NULL),
        cell_text(on_gpu && memory ? units_exact_size(&arena, memory) : NULL),
        cell_text(job->cpus ? units_thousandths(&arena, job->cpus) : NULL),
        cell_text(job->host_memory ? units_exact_size(&arena, job->host_memory) : NULL),
        cell_text(on_gpu ? text_join(&arena, &job->models, "|") : NULL),
        cell_integer(MAX(entry->created_at - origin, 0)),
        entry->ended_at ? cell_integer(entry->ended_at - entry->created_at) : cell_null(),
    };
    for (uint32_t replica = 0; replica < job->replicas; replica++)
        rows_add(rows, cells);
    arena_free(&arena);
}

bool audit_trace(const struct context *context, const struct history_options *options,
                 struct error *error)
{
    struct arena *arena = context->arena;
    struct store *store = context_store(context);
    struct filter filter;
    struct entries entries = {0};
    struct requests requests = {0};
    bool read = selection_begin(context, options, store, &filter, error) &&
                store_list_placements(store, &filter, &entries, error);
    struct traced *traced = NEW_ARRAY(arena, struct traced, entries.count);
    for (size_t i = 0; read && i < entries.count; i++) {
        traced[i].request = read_request(arena, store, &requests, &entries.items[i], error);
        read = traced[i].request && find_types(arena, store, &entries.items[i], &traced[i], error);
    }
    store_close(store);
    if (!read)
        return false;

    struct terminal terminal = terminal_open(stdout);
    struct rows *rows = rows_begin(arena, &terminal, FORM_CSV, &(struct sheet){.columns = columns});
    for (size_t i = entries.count; i-- && !ferror(stdout);)
        for (size_t j = 0; j < traced[i].request->jobs.count; j++)
            if (traced[i].request->jobs.items[j].colocate_with == NO_JOB)
                add_job(rows, &entries.items[i], &traced[i], j,
                        entries.items[entries.count - 1].created_at);
    rows_end(rows);
    return true;
}

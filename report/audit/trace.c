#include "report/audit/trace.h"

#include "report/rows.h"

void report_trace(struct arena *arena, const struct terminal *terminal,
                  const struct trace_rows *jobs)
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
    struct rows *rows = rows_begin(arena, terminal, FORM_CSV, &(struct sheet){.columns = columns});
    LIST_EACH (job, jobs) {
        const struct cell cells[] = {
            cell_text(job->name),        cell_integer(job->gpus),
            cell_integer(job->tasks),    cell_text(job->share),
            cell_text(job->memory),      cell_text(job->cpus),
            cell_text(job->host_memory), cell_text(job->models),
            cell_integer(job->submit),   job->ended ? cell_integer(job->duration) : cell_null(),
        };
        for (uint32_t replica = 0; replica < job->replicas && !ferror(terminal->file); replica++)
            rows_add(rows, cells);
    }
    rows_end(rows);
}

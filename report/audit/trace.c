#include "report/audit/trace.h"

#include "base/units.h"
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
        struct arena scratch = {0};
        const struct output_cell cells[] = {
            cell_text(job->name),
            cell_integer(job->gpus),
            cell_integer(job->tasks),
            cell_text(job->share ? units_thousandths(&scratch, job->share) : NULL),
            cell_text(job->memory ? units_exact_size(&scratch, job->memory) : NULL),
            cell_text(job->cpus ? units_thousandths(&scratch, job->cpus) : NULL),
            cell_text(job->host_memory ? units_exact_size(&scratch, job->host_memory) : NULL),
            cell_text(job->models),
            cell_integer(job->submit),
            cell_integer_unless(job->duration, TRACE_NO_DURATION),
        };
        for (uint32_t replica = 0; replica < job->replicas && !ferror(terminal->file); replica++)
            rows_add(rows, cells);
        arena_free(&scratch);
    }
    rows_end(rows);
}

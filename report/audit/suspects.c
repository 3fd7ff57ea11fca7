#include "report/audit/suspects.h"

#include "report/rows.h"

void report_suspects(struct arena *arena, const struct terminal *terminal, enum form form,
                     const struct suspect_rows *suspects)
{
    static const struct column columns[] = {
        {.name = "kind"},
        {.name = "host"},
        {.name = "physical", .heading = "GPU"},
        {.name = "uuid"},
        {.name = "failed_first"},
        {.name = "good_runs"},
        {0},
    };
    struct sheet sheet = {columns, .empty = "They have no host or GPU in common."};
    struct rows *rows = rows_begin(arena, terminal, form, &sheet);
    LIST_EACH (suspect, suspects) {
        uint32_t failures = suspect->failed_first;
        const struct output_cell cells[] = {
            cell_text(suspect->device.physical == NO_GPU ? "host" : "gpu"),
            cell_text(suspect->device.host),
            cell_integer_unless(suspect->device.physical, NO_GPU),
            cell_text(suspect->device.uuid),
            cell_styled(cell_integer(failures), failures ? STYLE_BAD : STYLE_PLAIN),
            cell_integer(suspect->good_runs),
        };
        rows_add(rows, cells);
    }
    rows_end(rows);
}

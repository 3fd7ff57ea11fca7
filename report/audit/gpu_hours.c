#include "report/audit/gpu_hours.h"

#include <math.h>

#include "report/rows.h"

void report_gpu_hours(struct arena *arena, const struct terminal *terminal, enum form form,
                      const struct gpu_hours_rows *users)
{
    static const struct column columns[] = {
        {.name = "user"}, {.name = "placements"}, {.name = "gpu_hours"}, {0}};
    struct rows *rows =
        rows_begin(arena, terminal, form, &(struct sheet){columns, .empty = "No placements."});
    LIST_EACH (user, users) {
        double hours = round(user->gpu_hours * 1e6) / 1e6;
        rows_add(rows, (struct output_cell[]){cell_text(user->user), cell_integer(user->placements),
                                              cell_real(hours)});
    }
    rows_end(rows);
}

#include "report/audit/gpu_hours.h"

#include <math.h>

#include "report/rows.h"

// In a table the points line up.
static struct output_cell hours_cell(struct arena *arena, double hours, enum form form)
{
    if (form != FORM_TABLE)
        return cell_real(round(hours * 1e6) / 1e6);
    return cell_text(hours > 0 && hours < 0.01 ? "<0.01" : text_format(arena, "%.2f", hours));
}

void report_gpu_hours(struct arena *arena, const struct terminal *terminal, enum form form,
                      const struct gpu_hours_rows *users)
{
    static const struct column columns[] = {
        {.name = "user"}, {.name = "placements"}, {.name = "gpu_hours", .right = true}, {0}};
    struct rows *rows =
        rows_begin(arena, terminal, form, &(struct sheet){columns, .empty = "No placements."});
    LIST_EACH (user, users) {
        rows_add(rows, (struct output_cell[]){cell_text(user->user), cell_integer(user->placements),
                                              hours_cell(arena, user->gpu_hours, form)});
    }
    rows_end(rows);
}

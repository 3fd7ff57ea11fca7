#include "report/placement.h"

#include "report/page/page.h"
#include "report/placement_data.h"
#include "report/run_rows.h"
#include "report/summary/summary.h"

// The page draws spares as it does any other hold.
static void write_page(struct arena *arena, FILE *file, struct placement_view view)
{
    const struct plan *plan = &view.placement->plan;
    if (plan->spares.count) {
        struct usage *usage =
            view.others ? usage_copy(arena, view.others) : usage_new(arena, plan->cluster);
        plan_hold_spares(plan, usage, usage_name_holder(usage, "this plan, as a spare"));
        view.others = usage;
    }
    page_write(arena, file, &view);
}

void report_placement(const struct terminal *terminal, enum form form,
                      const struct placement_view *view)
{
    struct arena scratch = {0};
    switch (form) {
    case FORM_TABLE:
        summary_print(&scratch, terminal, view);
        break;
    case FORM_HTML:
        write_page(&scratch, terminal->file, *view);
        break;
    case FORM_JSON:
        placement_write_json(&scratch, terminal->file, view->placement);
        break;
    case FORM_CSV:
        placement_write_csv(&scratch, terminal->file, view->placement);
        break;
    }
    arena_free(&scratch);
}

void report_placement_caveats(const struct terminal *terminal, const struct placement *placement)
{
    struct arena scratch = {0};
    summary_print_caveats(&scratch, terminal, &(struct placement_view){.placement = placement});
    arena_free(&scratch);
}

void report_run(const struct terminal *terminal, enum form form, const struct run_row *run,
                int64_t now, const char *db)
{
    struct arena scratch = {0};
    if (form == FORM_TABLE) {
        summary_print_run(&scratch, terminal, run, now, db);
    } else if (form == FORM_JSON) {
        placement_write_run_json(&scratch, terminal->file, run);
    } else {
        struct rows *rows =
            rows_begin(&scratch, terminal, form, &(struct sheet){.columns = run_columns});
        run_add_row(rows, run, now, false);
        rows_end(rows);
    }
    arena_free(&scratch);
}

void report_rank(const struct terminal *terminal, enum form form, const struct placement *placement,
                 const char *job, uint32_t rank)
{
    struct arena scratch = {0};
    placement_write_rank(&scratch, terminal, form, placement, job, rank);
    arena_free(&scratch);
}

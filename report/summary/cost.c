// The cost, and for each axis how far its hops go.
#include <string.h>

#include "base/units.h"
#include "report/summary/screen.h"

enum { COLUMNS_BEFORE_TIERS = 3, MOST_COLUMNS = COLUMNS_BEFORE_TIERS + MAX_TIERS + 3 };

// Keeps the costliest, in their order.
static void keep_costliest(struct plan_hops *axes, size_t most)
{
    size_t kept = 0;
    for (size_t i = 0; i < axes->count; i++) {
        axes->items[kept++] = axes->items[i];
        if (kept <= most)
            continue;
        size_t cheapest = 0;
        for (size_t k = 1; k < kept; k++)
            cheapest = axes->items[k].cost <= axes->items[cheapest].cost ? k : cheapest;
        kept--;
        memmove(&axes->items[cheapest], &axes->items[cheapest + 1],
                (kept - cheapest) * sizeof *axes->items);
    }
    axes->count = kept;
}

static void print_total(const struct screen *screen, const struct plan_hops *axes)
{
    uint64_t cost = screen->plan->cost, host_order = 0;
    LIST_EACH (axis, axes)
        host_order += axis->host_order_cost;
    const char *comparison = ", the same as host order";
    if (!axes->count)
        comparison = ": no rank talks to another";
    else if (host_order != cost)
        comparison = text_format(screen->arena, "; host order would cost %s",
                                 units_count(screen->arena, host_order));
    double ratio = cost ? (double)host_order / (double)cost : 0;
    screen_paragraph(screen, STYLE_BOLD, "Cost", "%s%s%s", units_count(screen->arena, cost),
                     comparison,
                     ratio >= 1.05 ? text_format(screen->arena, ", %.1f× as much", ratio) : "");
}

static size_t name_columns(const struct cluster *cluster, struct column *columns)
{
    size_t count = 0;
    columns[count++] = (struct column){.name = "job"};
    columns[count++] = (struct column){.name = "axis"};
    columns[count++] = (struct column){.name = "size", .right = true, .dispensable = true};
    columns[count++] = (struct column){.name = "nvlink", .right = true};
    columns[count++] = (struct column){.name = "host", .right = true};
    for (size_t level = cluster->levels.count; level-- > 0;)
        columns[count++] = (struct column){.name = cluster->levels.items[level], .right = true};
    columns[count++] = (struct column){.name = "cluster", .right = true};
    size_t tiers = count - COLUMNS_BEFORE_TIERS;
    columns[count++] = (struct column){.name = "cost", .right = true};
    columns[count++] = (struct column){.name = "host_order", .right = true, .dispensable = true};
    columns[count] = (struct column){0};
    return tiers;
}

static struct output_cell count_cell(const struct screen *screen, uint64_t count)
{
    return cell_text(units_count(screen->arena, count));
}

void screen_print_cost(const struct screen *screen, size_t lines)
{
    struct plan_hops axes = screen->placement->results.hops;
    axes.items = COPY_ARRAY(screen->arena, axes.items, axes.count);
    print_total(screen, &axes);

    size_t all = axes.count;
    keep_costliest(&axes, all > lines ? lines - 1 : lines);

    const struct request *request = screen->plan->request;
    struct column columns[MOST_COLUMNS];
    size_t tiers = name_columns(screen->plan->cluster, columns);
    struct rows *rows = screen_table(
        screen, (struct sheet){columns, lines, "-o json lists every axis", .label = "Hops"});
    LIST_EACH (axis, &axes) {
        bool named = request->jobs.count > 1 && (axis == axes.items || axis[-1].job != axis->job);
        struct output_cell cells[MOST_COLUMNS], *cell = cells;
        *cell++ = cell_styled(cell_text(named ? axis->job->name : NULL),
                              screen_job_style((size_t)(axis->job - request->jobs.items)));
        *cell++ = cell_text(axis->axis->name);
        *cell++ = count_cell(screen, axis->axis->size);
        for (size_t tier = 0; tier < tiers; tier++)
            *cell++ = axis->hops[tier] ? count_cell(screen, axis->hops[tier]) : cell_null();
        *cell++ = count_cell(screen, axis->cost);
        *cell = cell_styled(count_cell(screen, axis->host_order_cost), STYLE_DIM);
        rows_add(rows, cells);
    }
    rows_skip(rows, all - axes.count);
    rows_end(rows);
}

#include "workflow/audit/gpu_hours.h"

#include <stdlib.h>
#include <string.h>

#include "store/history.h"

enum { HOUR_MS = 3600 * 1000 };

// Only the part of each hold that lies within the filter's time counts.
static struct gpu_hours_rows add_up(struct arena *arena, const struct placement_rows *rows,
                                    const struct filter *filter, int64_t now)
{
    struct gpu_hours_rows users = {0};
    struct map index_of_user = {0};
    LIST_EACH (row, rows) {
        uint32_t next = (uint32_t)users.count;
        uint32_t index = map_add(arena, &index_of_user, row->user, strlen(row->user), next);
        if (index >= users.count)
            LIST_ADD(arena, &users, (struct gpu_hours_row){.user = row->user});
        int64_t start = MAX(row->created_ms, filter->since);
        int64_t end = MIN(row->ended_ms ? row->ended_ms : now, filter->until);
        users.items[index].placements++;
        users.items[index].gpu_hours +=
            (double)MAX(end - start, 0) * (double)row->gpu_shares / WHOLE_GPU / HOUR_MS;
    }
    return users;
}

static int most_hours_first(const void *left, const void *right)
{
    const struct gpu_hours_row *a = left, *b = right;
    if (a->gpu_hours != b->gpu_hours)
        return a->gpu_hours > b->gpu_hours ? -1 : 1;
    return strcmp(a->user, b->user);
}

bool gpu_hours_by_user(const struct context *context, const struct history_query *query,
                       struct gpu_hours_rows *users, struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    struct placement_rows rows;
    bool read = history_query_begin(context, query, store, &filter, error);
    filter.without_runs = filter.without_examples = true;
    read = read && store_list_placements(store, &filter, &rows, error);
    store_close(store);
    if (!read)
        return false;

    *users = add_up(context->arena, &rows, &filter, store_clock(store));
    if (users->count)
        qsort(users->items, users->count, sizeof *users->items, most_hours_first);
    return true;
}

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "report/rows.h"
#include "store/history.h"
#include "workflow/audit/selection.h"

enum { HOUR = 3600 * 1000 };

struct account {
    const char *user;
    int64_t placements;
    double gpu_hours;
};

struct accounts {
    LIST_FIELDS(struct account);
};

// Only the part of each hold that lies within the filter's time counts.
static struct accounts add_up(struct arena *arena, const struct entries *entries,
                              const struct filter *filter, int64_t now)
{
    struct accounts accounts = {0};
    struct map users = {0};
    LIST_EACH (entry, entries) {
        uint32_t next = (uint32_t)accounts.count;
        uint32_t index = map_add(arena, &users, entry->user, strlen(entry->user), next);
        if (index >= accounts.count)
            LIST_ADD(arena, &accounts, (struct account){.user = entry->user});
        int64_t start = MAX(entry->created_ms, filter->since);
        int64_t end = MIN(entry->ended_ms ? entry->ended_ms : now, filter->until);
        accounts.items[index].placements++;
        accounts.items[index].gpu_hours +=
            (double)MAX(end - start, 0) * (double)entry->gpu_shares / WHOLE_GPU / HOUR;
    }
    return accounts;
}

static int compare_accounts(const void *left, const void *right)
{
    const struct account *a = left, *b = right;
    if (a->gpu_hours != b->gpu_hours)
        return a->gpu_hours > b->gpu_hours ? -1 : 1;
    return strcmp(a->user, b->user);
}

bool audit_usage(const struct context *context, const struct history_options *options,
                 struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    struct entries entries;
    bool read = selection_begin(context, options, store, &filter, error) &&
                store_list_placements(store, &filter, &entries, error);
    store_close(store);
    if (!read)
        return false;

    struct accounts accounts = add_up(context->arena, &entries, &filter, store_clock(store));
    if (accounts.count)
        qsort(accounts.items, accounts.count, sizeof *accounts.items, compare_accounts);

    static const struct column columns[] = {
        {.name = "user"}, {.name = "placements"}, {.name = "gpu_hours"}, {0}};
    struct terminal terminal = terminal_open(stdout);
    struct rows *rows = rows_begin(context->arena, &terminal, options->form,
                                   &(struct sheet){columns, .empty = "No placements."});
    LIST_EACH (account, &accounts) {
        double hours = round(account->gpu_hours * 1e6) / 1e6;
        rows_add(rows, (struct cell[]){cell_text(account->user), cell_integer(account->placements),
                                       cell_real(hours)});
    }
    rows_end(rows);
    return true;
}

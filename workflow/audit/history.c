#include "workflow/audit/history.h"

#include <string.h>

#include "store/checks.h"
#include "store/events.h"
#include "store/history.h"

// A list can have millions of rows. So each row is written over the store's record that it was made
// from, and the list takes no more memory than the store's did.
_Static_assert(sizeof(struct placement_row) <= sizeof(struct entry) &&
                   sizeof(struct event_row) <= sizeof(struct event) &&
                   sizeof(struct finding_row) <= sizeof(struct measurement),
               "a row must fit where its record was");

// The store may read a few records past the limit.
static size_t within_limit(const struct history_query *query, size_t count)
{
    return query->limit ? MIN(count, query->limit) : count;
}

static struct placement_row placement_row_of(const struct entry *entry)
{
    return (struct placement_row){
        .id = entry->id,
        .replaced_id = entry->replaced_id,
        .cluster_id = entry->cluster_id,
        .name = entry->name,
        .user = entry->user,
        .allocation = entry->allocation,
        .created_at = entry->created_at,
        .expires_at = entry->expires_at,
        .ended_at = entry->ended_at,
        .end_reason = entry->end_reason,
        .cost = entry->cost,
        .ranks = entry->ranks,
        .hosts = entry->hosts,
        .gpu_shares = entry->gpu_shares,
        .running = entry->running,
        .exit_status = entry->exit_status,
        .command = entry->command,
        .first_failed_task = entry->first_failed_task,
        .machine = entry->machine,
        .visibility = entry->visibility,
        .version = entry->version,
    };
}

bool history_list_placements(const struct context *context, const struct history_query *query,
                             bool with_requests, struct placement_rows *rows, struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    struct entries entries = {0};
    bool read = history_query_begin(context, query, store, &filter, error) &&
                store_list_placements(store, &filter, &entries, error);
    *rows =
        (struct placement_rows){(void *)entries.items, .count = within_limit(query, entries.count)};
    for (size_t i = 0; read && i < rows->count; i++) {
        struct placement_row row = placement_row_of(&entries.items[i]);
        if (with_requests)
            read = store_read_text(store, entries.items[i].request_id, &row.request, error);
        memcpy(&rows->items[i], &row, sizeof row);
    }
    store_close(store);
    return read;
}

bool history_list_events(const struct context *context, const struct history_query *query,
                         struct event_rows *rows, struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    struct events events;
    bool read = history_query_begin(context, query, store, &filter, error) &&
                store_list_events(store, &filter, &events, error);
    store_close(store);
    if (!read)
        return false;
    *rows = (struct event_rows){(void *)events.items, .count = within_limit(query, events.count)};
    for (size_t i = 0; i < rows->count; i++) {
        const struct event *event = &events.items[i];
        struct event_row row = {event->at,   event->placement_id, event->kind,  event->user,
                                event->name, event->detail,       event->device};
        memcpy(&rows->items[i], &row, sizeof row);
    }
    return true;
}

bool history_list_findings(const struct context *context, const struct history_query *query,
                           const char *test, struct finding_rows *rows, struct error *error)
{
    struct store *store = context_store(context);
    struct filter filter;
    struct measurements found;
    bool read = history_query_begin(context, query, store, &filter, error) &&
                store_list_measurements(store, &filter, test, &found, error);
    store_close(store);
    if (!read)
        return false;
    *rows = (struct finding_rows){(void *)found.items, .count = within_limit(query, found.count)};
    for (size_t i = 0; i < rows->count; i++) {
        const struct measurement *one = &found.items[i];
        struct finding_row row = {one->placement_id, one->checked_at, one->device, one->finding};
        memcpy(&rows->items[i], &row, sizeof row);
    }
    return true;
}

#include "store/events.h"

#include "store/private/events.h"

bool store_add_event(struct store *store, struct event_row event, struct error *error)
{
    events_add(store, store->now, event);
    return sql_succeeded(store, error);
}

bool store_add_refusal(struct store *store, const char *name, const struct error *refusal,
                       struct error *error)
{
    struct text detail = {.arena = store->arena};
    text_add_string(&detail, refusal->message);
    for (size_t i = 0; i < refusal->notes.count; i++)
        text_add_format(&detail, "\nnote: %s", refusal->notes.items[i]);
    if (refusal->help)
        text_add_format(&detail, "\nhelp: %s", refusal->help);
    struct event_row event = {.kind = "refused", .name = name, .detail = text_string(&detail)};
    return store_add_event(store, event, error);
}

bool store_list_events(struct store *store, const struct filter *filter, struct event_rows *events,
                       struct error *error)
{
    *events = (struct event_rows){0};
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT host, uuid, physical, kind, placement, name, detail, at, user FROM event"
                  " WHERE at BETWEEN ?1 AND ?2 AND (?3 IS NULL OR name = ?3)"
                  " AND (?4 IS NULL OR user = ?4) ORDER BY id DESC",
                  sql_integer(filter->since), sql_integer(filter->until), sql_text(filter->name),
                  sql_text(filter->user));
    while (!filter_is_met(filter, events->count) && sql_next(store, query)) {
        struct device_ref device = sql_peek_device(store, query, 0);
        // A host's events are its GPUs' too.
        bool on_host = device.host && device.physical == NO_GPU && !device.uuid;
        if (!device_filter_admits(&filter->devices, device) &&
            !(on_host && device_filter_admits_host(&filter->devices, device.host)))
            continue;
        LIST_ADD(store->arena, events,
                 (struct event_row){.device = sql_device_at(store, query, 0),
                                    .kind = sql_text_at(store, query, 3),
                                    .placement_id = sql_integer_at(query, 4),
                                    .name = sql_text_at(store, query, 5),
                                    .detail = sql_text_at(store, query, 6),
                                    .at = sql_integer_at(query, 7) / SECOND,
                                    .user = sql_text_at(store, query, 8)});
    }
    return sql_succeeded(store, error);
}

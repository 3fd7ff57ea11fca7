#include "store/private/events.h"

void events_add(struct store *store, int64_t at, struct event_row event)
{
    struct device_ref device = event.device;
    SQL_RUN(store, "INSERT INTO event VALUES(NULL,?,?,?,?,?,?,?,?,?)", sql_integer(at),
            sql_text(event.user ? event.user : store->setup.user), sql_text(event.kind),
            sql_optional(event.placement_id), sql_text(event.name), sql_text(device.host),
            device.host && device.physical >= 0 ? sql_integer(device.physical) : sql_null(),
            sql_text(device.uuid), sql_text(event.detail));
}

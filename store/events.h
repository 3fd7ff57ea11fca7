// What happened, in order. Placements, their ends and drains write their own events.
#pragma once

#include "store/filter.h"

bool store_add_event(struct store *store, struct event_row event, struct error *error);
// A "refused" event, with the refusal's message, notes and help as its detail.
bool store_add_refusal(struct store *store, const char *name, const struct error *refusal,
                       struct error *error);
// The newest first.
bool store_list_events(struct store *store, const struct filter *filter, struct event_rows *events,
                       struct error *error);

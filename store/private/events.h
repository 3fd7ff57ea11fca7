#pragma once

#include "store/events.h"

// store_add_event, for something that happened at a given time.
void events_add(struct store *store, int64_t at, struct event event);

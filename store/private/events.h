// Writes to the `event` table.
#pragma once

#include "store/private/sql.h"

// `at` is in milliseconds.
void events_add(struct store *store, int64_t at, struct event_row event);

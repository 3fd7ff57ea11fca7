// Which part of the history a command asks about.
#pragma once

#include "store/filter.h"
#include "workflow/context.h"

struct history_query {
    const char *name, *user; // NULL for any
    const char *host, *gpu;  // as typed; NULL for any
    int64_t since, until;    // in milliseconds, both included; END_OF_TIME leaves the end open
    uint32_t limit;          // only the newest so many rows; 0 for all
};

// Begins a reading transaction, with a notice if the store that the user named does not exist.
bool audit_begin(const struct context *context, struct store *store, struct error *error);
// Does that, and turns the query into the store's filter. The caller closes the store, after a
// failure too.
bool history_query_begin(const struct context *context, const struct history_query *query,
                         struct store *store, struct filter *filter, struct error *error);

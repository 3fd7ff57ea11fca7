// What happened, in order. Placements, their ends and drains write their own events.
#pragma once

#include "store/store.h"

struct event {
    const char *kind;     // one word, such as "refused" or "forced"
    int64_t placement_id; // or 0
    const char *name;     // of the request, or NULL
    const char *detail;   // or NULL
    int64_t at;           // filled in by the store, as is the user
    const char *user;
};

bool store_add_event(struct store *store, struct event event, struct error *error);
// A "refused" event, with the refusal's message, notes and help as its detail.
bool store_add_refusal(struct store *store, const char *name, const struct error *refusal,
                       struct error *error);

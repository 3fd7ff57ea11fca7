// The store's format.
#pragma once

#include "store/private/state.h"

#define SCHEMA_APPLICATION_ID 0x6470656e // "dpen"
#define SCHEMA_VERSION 3

// Creates those of the newest format's tables, indexes and views that the store lacks.
void schema_create(struct store *store);
// Fails if a newer dpengine wrote the store.
bool schema_is_known(const struct store *store, int64_t version, struct error *error);

// A query that has this very condition can use the index of such events.
#define IS_OF_A_FAULT "kind = 'drained' OR kind = 'resumed' OR kind = 'blamed'"

// The rows of `run` for which run_is_failure holds.
#define IS_A_FAILURE "outcome NOT IN ('finished', 'cancelled')"

// The store's format, and how an older one becomes the newest.
#pragma once

#include "store/private/state.h"

#define SCHEMA_APPLICATION_ID 0x6470656e // "dpen"
#define SCHEMA_VERSION 1

// Brings a store of an older `version` up to date, inside a transaction. An empty file is version
// 0.
void schema_upgrade(struct store *store, int64_t version);
// Fails if a newer dpengine wrote the store.
bool schema_is_known(const struct store *store, int64_t version, struct error *error);

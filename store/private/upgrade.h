// Brings a store of an older format up to date.
#pragma once

#include "store/private/state.h"

// Call it inside a transaction, which makes it all or nothing. An empty file is version 0.
bool upgrade_store(struct store *store, int64_t version, struct error *error);

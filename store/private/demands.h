#pragma once

#include "store/holds.h"

// Counts the plan's jobs among those that store_read_mix gives.
void demands_count(struct store *store, const struct plan *plan, int64_t placement);

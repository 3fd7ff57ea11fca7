// Tells which placements used certain devices. No index lists placements by host, since a large one
// would then write to thousands of its pages; a search reads the packed ranks instead.
#pragma once

#include "store/filter.h"

struct search;

struct search *search_new(struct store *store, const struct device_filter *filter);
bool search_matches(struct search *search, int64_t placement, int64_t site);

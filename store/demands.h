// The sizes of task that have been placed, from which the packer predicts those to come.
#pragma once

#include "engine/packing/packer.h"
#include "store/store.h"

// A size of task that has been placed, and how often. Replacements are not counted again.
struct seen_demand {
    struct demand demand;
    uint32_t jobs;
};

struct seen_demands {
    LIST_FIELDS(struct seen_demand);
};

// The 512 sizes seen most recently, in an order that depends on the sizes alone.
bool store_read_demands(struct store *store, struct seen_demands *mix, struct error *error);

// Counts the plan's jobs. store_record calls it.
void demands_count(struct store *store, const struct plan *plan, int64_t placement);

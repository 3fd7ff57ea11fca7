// Counters for the few combinations that occur out of very many. All zeros is empty.
#pragma once

#include "base/map.h"

struct counts_key {
    uint32_t kind, job, replica, where;
};

struct counts {
    struct map keys;
    LIST(uint32_t) values;
};

uint32_t counts_get(const struct counts *counts, struct counts_key key);
// Keys are numbered from 0 in the order in which they are first met. This adds one that is new.
uint32_t counts_index(struct arena *arena, struct counts *counts, struct counts_key key);
// Returns the new count.
uint32_t counts_add(struct arena *arena, struct counts *counts, struct counts_key key, int change);

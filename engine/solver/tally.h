// Counters for the few combinations that occur out of very many. All zeros is empty.
#pragma once

#include "base/map.h"

struct tally_key {
    uint32_t kind, job, replica, where;
};

struct tally {
    struct map keys;
    LIST(uint32_t) counts;
};

uint32_t tally_get(const struct tally *tally, struct tally_key key);
void tally_set(struct arena *arena, struct tally *tally, struct tally_key key, uint32_t count);
// Returns the new count.
uint32_t tally_add(struct arena *arena, struct tally *tally, struct tally_key key, int change);

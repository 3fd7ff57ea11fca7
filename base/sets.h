// Disjoint sets of the numbers below a count. Each set is known by its lowest member.
#pragma once

#include "base/arena.h"

static inline uint32_t *sets_new(struct arena *arena, uint32_t count)
{
    uint32_t *sets = NEW_ARRAY(arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        sets[i] = i;
    return sets;
}

static inline uint32_t sets_find(uint32_t *sets, uint32_t member)
{
    while (sets[member] != member) {
        sets[member] = sets[sets[member]];
        member = sets[member];
    }
    return member;
}

static inline void sets_join(uint32_t *sets, uint32_t a, uint32_t b)
{
    a = sets_find(sets, a);
    b = sets_find(sets, b);
    sets[MAX(a, b)] = MIN(a, b);
}

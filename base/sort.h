// Sorting whole numbers in linear time.
#pragma once

#include <stddef.h>
#include <stdint.h>

void sort_keys(uint64_t *keys, size_t count);
// Sorts by `key_of[item]`, or with NULL by the item itself. Equals keep their order.
void sort_items(uint32_t *items, size_t count, const uint32_t *key_of);

// A key that carries an index along, which also breaks ties. `order` has 40 bits.
enum { SORT_INDEX_BITS = 24 };

static inline uint64_t sort_key(uint64_t order, uint32_t index)
{
    return order << SORT_INDEX_BITS | index;
}

static inline uint32_t sort_key_index(uint64_t key)
{
    return (uint32_t)(key % (1 << SORT_INDEX_BITS));
}

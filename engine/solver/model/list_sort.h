// Sorting a list of any type by a whole number.
#pragma once

#include "base/arena.h"
#include "base/sort.h"

// `key` is an expression of the pointer `item`, below 2^40. Equals keep their order. The arena is
// used for temporary arrays.
#define LIST_SORT(arena, list, item, key)                                                    \
    do {                                                                                     \
        uint64_t *keys_ = NEW_ARRAY(arena, uint64_t, (list)->count);                         \
        __typeof__(*(list)->items) *copy_ = COPY_ARRAY(arena, (list)->items, (list)->count); \
        uint32_t index_ = 0;                                                                 \
        LIST_EACH (item, list) {                                                             \
            keys_[index_] = sort_key(key, index_);                                           \
            index_++;                                                                        \
        }                                                                                    \
        sort_keys(keys_, index_);                                                            \
        while (index_-- > 0)                                                                 \
            (list)->items[index_] = copy_[sort_key_index(keys_[index_])];                    \
    } while (0)

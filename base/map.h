// A hash table from bytes to an index. All zeros is empty.
#pragma once

#include "base/arena.h"

#define MAP_ABSENT UINT32_MAX

struct map {
    struct map_slot *slots;
    size_t count, capacity;
};

// The key's index, or MAP_ABSENT.
uint32_t map_find(const struct map *map, const void *key, size_t length);
// The index that the key already has, or else `index`, which it is given. The key is not copied.
uint32_t map_add(struct arena *arena, struct map *map, const void *key, size_t length,
                 uint32_t index);
// Makes room for `count` keys at once.
void map_reserve(struct arena *arena, struct map *map, size_t count);

// Not for secrets, nor for telling contents apart without comparing them.
uint64_t hash_bytes(const void *bytes, size_t length);

#include "base/map.h"

#include <string.h>

#include "base/random.h"

struct map_slot {
    const void *key;
    uint32_t length, hash, index;
};

uint64_t hash_bytes(const void *bytes, size_t length)
{
    const unsigned char *next = bytes;
    uint64_t hash = length, word;
    for (; length >= sizeof word; length -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = mix_bits(hash ^ word);
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | next[length - 1];
    return mix_bits(hash ^ word);
}

static struct map_slot *slot_for(const struct map *map, const void *key, size_t length,
                                 uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->key ||
            (slot->hash == hash && slot->length == length && !memcmp(slot->key, key, length)))
            return slot;
    }
}

uint32_t map_find(const struct map *map, const void *key, size_t length)
{
    if (!map->count)
        return MAP_ABSENT;
    const struct map_slot *slot = slot_for(map, key, length, (uint32_t)hash_bytes(key, length));
    return slot->key ? slot->index : MAP_ABSENT;
}

void map_reserve(struct arena *arena, struct map *map, size_t count)
{
    if (3 * count <= 2 * map->capacity)
        return;
    struct map old = *map;
    map->capacity = MAX(map->capacity, 8);
    while (3 * count > 2 * map->capacity)
        map->capacity *= 2;
    map->slots = NEW_ARRAY(arena, struct map_slot, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        struct map_slot slot = old.slots[i];
        if (slot.key)
            *slot_for(map, slot.key, slot.length, slot.hash) = slot;
    }
}

uint32_t map_add(struct arena *arena, struct map *map, const void *key, size_t length,
                 uint32_t index)
{
    map_reserve(arena, map, map->count + 1);
    uint32_t hash = (uint32_t)hash_bytes(key, length);
    struct map_slot *slot = slot_for(map, key, length, hash);
    if (!slot->key) {
        *slot = (struct map_slot){key, (uint32_t)length, hash, index};
        map->count++;
    }
    return slot->index;
}

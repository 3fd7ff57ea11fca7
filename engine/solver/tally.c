#include "engine/solver/tally.h"

uint32_t tally_get(const struct tally *tally, struct tally_key key)
{
    uint32_t index = map_find(&tally->keys, &key, sizeof key);
    return index == MAP_ABSENT ? 0 : tally->counts.items[index];
}

uint32_t tally_add(struct arena *arena, struct tally *tally, struct tally_key key, int change)
{
    uint32_t index = map_find(&tally->keys, &key, sizeof key);
    if (index == MAP_ABSENT) {
        index = map_add(arena, &tally->keys, COPY_ARRAY(arena, &key, 1), sizeof key,
                        (uint32_t)tally->counts.count);
        LIST_ADD(arena, &tally->counts, 0);
    }
    return tally->counts.items[index] += (uint32_t)change;
}

void tally_set(struct arena *arena, struct tally *tally, struct tally_key key, uint32_t count)
{
    tally_add(arena, tally, key, (int)(count - tally_get(tally, key)));
}

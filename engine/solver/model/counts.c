#include "engine/solver/model/counts.h"

uint32_t counts_get(const struct counts *counts, struct counts_key key)
{
    uint32_t index = map_find(&counts->keys, &key, sizeof key);
    return index == MAP_ABSENT ? 0 : counts->values.items[index];
}

uint32_t counts_index(struct arena *arena, struct counts *counts, struct counts_key key)
{
    uint32_t index = map_find(&counts->keys, &key, sizeof key);
    if (index != MAP_ABSENT)
        return index;
    LIST_ADD(arena, &counts->values, 0);
    return map_add(arena, &counts->keys, COPY_ARRAY(arena, &key, 1), sizeof key,
                   (uint32_t)counts->values.count - 1);
}

uint32_t counts_add(struct arena *arena, struct counts *counts, struct counts_key key, int change)
{
    uint32_t index = counts_index(arena, counts, key);
    return counts->values.items[index] += (uint32_t)change;
}

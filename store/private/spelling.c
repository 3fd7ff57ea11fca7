#include "store/private/spelling.h"

#include <ctype.h>

#include "base/hostlist.h"

static size_t fold(const char *name, char folded[MAX_HOST_NAME])
{
    size_t length = 0;
    for (; length < MAX_HOST_NAME && name[length]; length++)
        folded[length] = (char)tolower((unsigned char)name[length]);
    return length;
}

uint32_t spelling_add(struct arena *arena, struct map *map, const char *name, uint32_t index)
{
    char folded[MAX_HOST_NAME];
    size_t length = fold(name, folded);
    return map_add(arena, map, text_copy(arena, folded, length), length, index);
}

uint32_t spelling_find(const struct map *map, const char *name)
{
    char folded[MAX_HOST_NAME];
    return map_find(map, folded, fold(name, folded));
}

uint32_t spellings_find_host(struct spellings *spellings, const char *name)
{
    const struct cluster *cluster = spellings->cluster;
    uint32_t host = cluster_find_host(cluster, name);
    if (host != NO_HOST)
        return host;
    if (!spellings->folded.count) {
        map_reserve(spellings->arena, &spellings->folded, cluster->hosts.count);
        for (uint32_t i = 0; i < cluster->hosts.count; i++)
            spelling_add(spellings->arena, &spellings->folded, cluster->hosts.items[i].name, i);
    }
    return spelling_find(&spellings->folded, name);
}

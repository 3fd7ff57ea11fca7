#include "engine/host_name.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "base/text.h"

static size_t fold(const char *name, char folded[MAX_HOST_NAME])
{
    size_t length = 0;
    for (; length < MAX_HOST_NAME && name[length]; length++)
        folded[length] = (char)tolower((unsigned char)name[length]);
    return length;
}

bool host_names_match(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");
    if (a[length] && strchr(b, '.'))
        return !strcasecmp(a, b);
    return length == strcspn(b, ".") && !strncasecmp(a, b, length);
}

// A name with a domain is also entered as "n1.", where the short name finds it.
uint32_t host_name_add(struct arena *arena, struct map *map, const char *name, uint32_t index)
{
    char folded[MAX_HOST_NAME];
    size_t length = fold(name, folded), short_length = strcspn(name, ".");
    const char *key = text_copy(arena, folded, length);
    if (short_length + 1 < length)
        map_add(arena, map, key, short_length + 1, index);
    return map_add(arena, map, key, length, index);
}

uint32_t host_name_find(const struct map *map, const char *name)
{
    char folded[MAX_HOST_NAME + 1];
    size_t length = fold(name, folded), short_length = strcspn(name, ".");
    uint32_t found = map_find(map, folded, length);
    if (found != MAP_ABSENT)
        return found;
    folded[length] = '.';
    return map_find(map, folded, short_length < length ? short_length : length + 1);
}

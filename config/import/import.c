#include "config/import/import.h"

#include <ctype.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/units.h"

void import_notice(struct arena *arena, struct imported *imported, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    LIST_ADD(arena, &imported->notices, text_vformat(arena, format, arguments));
    va_end(arguments);
}

const char *import_names(struct arena *arena, const struct strings *names)
{
    enum { LONGEST = 72 };
    const char *list = hostlist_fold(arena, names->items, names->count);
    if (strlen(list) <= LONGEST || names->count == 1)
        return list;
    size_t shown = MIN(names->count - 1, 3);
    return text_format(arena, "%s and %s more", hostlist_fold(arena, names->items, shown),
                       units_count(arena, names->count - shown));
}

const char *import_line(struct arena *arena, struct place place)
{
    return text_format(arena, "%s:%u", place.source->path, place.line);
}

static bool read_number(const char **text, const char *end, uint32_t *number)
{
    const char *start = *text;
    for (*number = 0; *text < end && isdigit((unsigned char)**text); ++*text)
        if ((*number = 10 * *number + (uint32_t)(**text - '0')) > MAX_LISTED_NUMBER)
            return false;
    return *text > start;
}

bool import_numbers(struct arena *arena, const char *text, size_t length, struct numbers *numbers)
{
    for (const char *end = text + length; text < end; text++) {
        uint32_t low, high;
        if (!read_number(&text, end, &low))
            return false;
        high = low;
        if (text < end && *text == '-' && (text++, !read_number(&text, end, &high)))
            return false;
        if (high < low || (text < end && *text != ',') ||
            numbers->count + high - low > MAX_LISTED_NUMBER)
            return false;
        while (low <= high)
            LIST_ADD(arena, numbers, low++);
    }
    return length > 0;
}

void import_choose_nics(struct gpu *gpus, uint32_t gpu_count, const struct strings *nics,
                        const uint8_t *links)
{
    struct arena scratch = {0};
    uint32_t *users = NEW_ARRAY(&scratch, uint32_t, nics->count);
    for (uint32_t gpu = 0; gpu < gpu_count && nics->count; gpu++, links += nics->count) {
        size_t best = 0;
        for (size_t nic = 1; nic < nics->count; nic++)
            if (links[nic] < links[best] || (links[nic] == links[best] && users[nic] < users[best]))
                best = nic;
        users[best]++;
        gpus[gpu].nic = nics->items[best];
    }
    arena_free(&scratch);
}

struct gpu_set *import_copy_gpus(struct arena *arena, const struct gpu_set *set)
{
    struct gpu_set *copy = COPY_ARRAY(arena, set, 1);
    copy->gpus = COPY_ARRAY(arena, set->gpus, set->count);
    copy->island = COPY_ARRAY(arena, set->island, set->count);
    return copy;
}

#include "base/number_list.h"

#include <ctype.h>

static bool read_number(const char **text, const char *end, uint32_t *number)
{
    const char *start = *text;
    for (*number = 0; *text < end && isdigit((unsigned char)**text); ++*text)
        if ((*number = 10 * *number + (uint32_t)(**text - '0')) > MAX_LISTED_NUMBER)
            return false;
    return *text > start;
}

static bool add_ranges(struct arena *arena, const char *text, size_t length,
                       struct number_list *numbers)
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

bool number_list_parse(struct arena *arena, const char *text, size_t length,
                       struct number_list *numbers)
{
    size_t before = numbers->count;
    if (add_ranges(arena, text, length, numbers))
        return true;
    numbers->count = before;
    return false;
}

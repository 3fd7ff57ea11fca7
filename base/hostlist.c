#include "base/hostlist.h"

#include <string.h>

#define DIGITS "0123456789"
#define SPACES " \t\r\n"
#define SEPARATORS "," SPACES

enum { MOST_DIGITS = 18 }; // so that a number fits in 64 bits

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool starts_name(char c)
{
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static size_t name_span(const char *text)
{
    size_t length = 0;
    while (starts_name(text[length]) || text[length] == '-' || text[length] == '.')
        length++;
    return length;
}

bool hostlist_is_name(const char *name)
{
    size_t length = name_span(name);
    return starts_name(name[0]) && !name[length] && length <= MAX_HOST_NAME;
}

// Adds one to a decimal number, keeping its padding, and returns its new width.
static size_t increment(char *digits, size_t width)
{
    for (size_t i = width; i-- > 0; digits[i] = '0') {
        if (digits[i] != '9') {
            digits[i]++;
            return width;
        }
    }
    digits[0] = '1';
    digits[width] = '0';
    return width + 1;
}

// Reading

struct hostlist_range {
    const char *first; // as written
    size_t first_width, last_width;
    uint64_t low, high;
};

static size_t read_number(const char **text, uint64_t *number)
{
    size_t width = 0;
    for (*number = 0; is_digit(**text); ++*text)
        if (++width <= MOST_DIGITS)
            *number = 10 * *number + (uint64_t)(**text - '0');
    *text += strspn(*text, SPACES);
    return width;
}

// Reads "7" or "01-16", which follows the '[' or ',' at `text`, and returns where it ends.
static const char *read_range(const char *text, struct hostlist_range *range)
{
    text += 1 + strspn(text + 1, SPACES);
    range->first = text;
    range->last_width = range->first_width = read_number(&text, &range->low);
    range->high = range->low;
    if (*text == '-') {
        text += 1 + strspn(text + 1, SPACES);
        range->last_width = read_number(&text, &range->high);
    }
    return text;
}

struct hostlist_size {
    uint64_t names; // at most MAX_HOSTS + 1
    size_t longest;
};

// Each of these moves past what it measures, and returns what is wrong with it, or NULL.
static const char *measure_bracket(const char **text, struct hostlist_size *size)
{
    *size = (struct hostlist_size){0};
    do {
        struct hostlist_range range;
        *text = read_range(*text, &range);
        if (!**text)
            return "has a \"[\" that is never closed";
        if (!range.first_width || !range.last_width || (**text != ',' && **text != ']'))
            return "may have only numbers and ranges of numbers between its brackets";
        if (MAX(range.first_width, range.last_width) > MOST_DIGITS)
            return "has a number of more than 18 digits";
        if (range.high < range.low)
            return "has a range that runs backwards";
        size->names = MIN(size->names + range.high - range.low + 1, MAX_HOSTS + 1);
        size->longest = MAX(size->longest, MAX(range.first_width, range.last_width));
    } while (**text == ',');
    ++*text;
    return NULL;
}

static const char *measure_item(const char **text, struct hostlist_size *size)
{
    *size = (struct hostlist_size){.names = 1};
    if (**text == '-' || **text == '.')
        return "has a name that starts with \"-\" or \".\"";
    for (;;) {
        size_t length = name_span(*text);
        *text += length;
        size->longest += length;
        if (**text != '[')
            break;
        struct hostlist_size bracket;
        const char *fault = measure_bracket(text, &bracket);
        if (fault)
            return fault;
        size->names = MIN(size->names * bracket.names, MAX_HOSTS + 1);
        size->longest += bracket.longest;
    }
    if (**text == ']')
        return "has a \"]\" with no \"[\"";
    if (!strchr(SEPARATORS, **text))
        return "has a name with something other than letters, digits, \"-\", \"_\" and \".\"";
    return size->longest > MAX_HOST_NAME ? "has a name of more than 253 characters" : NULL;
}

static bool fail_list(const char *item, const char *fault, struct place place, struct error *error)
{
    int shown = (int)strnlen(item, 60);
    while (shown > 0 && (item[shown] & 0xc0) == 0x80)
        shown--;
    error_at(error, place, "the host list \"%.*s%s\" %s", shown, item, item[shown] ? "..." : "",
             fault);
    return error_help(error, "a host list looks like gpu[001-032,040],login1");
}

static bool measure_list(const char *list, size_t room, struct place place, size_t *count,
                         size_t *bytes, struct error *error)
{
    *count = *bytes = 0;
    for (const char *text = list; *(text += strspn(text, SEPARATORS));) {
        const char *item = text;
        struct hostlist_size size;
        const char *fault = measure_item(&text, &size);
        if (fault)
            return fail_list(item, fault, place, error);
        *count += size.names;
        *bytes += size.names * (size.longest + 1);
        if (*count > room)
            return fail_list(item, "passes the limit of 1,048,576 hosts", place, error);
    }
    return *count > 0 || fail_list(list, "is empty", place, error);
}

bool hostlist_count(const char *list, struct place place, size_t *count, struct error *error)
{
    size_t bytes;
    return measure_list(list, MAX_HOSTS, place, count, &bytes, error);
}

struct hostlist_expansion {
    char name[MAX_HOST_NAME + 2];
    char *room;
    struct strings *names;
};

// Adds each name made of the first `length` bytes of `name` and the rest of a valid item, and
// returns where the item ends.
static const char *expand_item(struct hostlist_expansion *expansion, const char *text,
                               size_t length)
{
    size_t literal = name_span(text);
    memcpy(expansion->name + length, text, literal);
    length += literal;
    text += literal;
    if (*text != '[') {
        expansion->names->items[expansion->names->count++] = expansion->room;
        memcpy(expansion->room, expansion->name, length);
        expansion->room += length + 1;
        return text;
    }

    const char *rest = strchr(text, ']') + 1, *end = rest;
    char *digits = expansion->name + length;
    while (*text != ']') {
        struct hostlist_range range;
        text = read_range(text, &range);
        size_t width = range.first_width;
        memcpy(digits, range.first, width);
        for (uint64_t number = range.low; number <= range.high; number++) {
            end = expand_item(expansion, rest, length + width);
            width = increment(digits, width);
        }
    }
    return end;
}

// So that expansion, which reads an inner bracket many times, takes no longer for its spaces.
static const char *without_inner_spaces(struct arena *arena, const char *list)
{
    if (!strpbrk(list, SPACES))
        return list;
    char *copy = arena_alloc(arena, strlen(list) + 1, 1), *next = copy;
    for (bool inside = false; *list; list++) {
        inside = *list == '[' || (inside && *list != ']');
        if (!inside || !strchr(SPACES, *list))
            *next++ = *list;
    }
    return copy;
}

bool hostlist_expand(struct arena *arena, const char *list, struct place place,
                     struct strings *names, struct error *error)
{
    size_t count, bytes, room = MAX_HOSTS - MIN(names->count, MAX_HOSTS);
    if (!measure_list(list, room, place, &count, &bytes, error))
        return false;
    if (names->count + count > names->capacity)
        names->items = arena_grow(arena, names->items, &names->capacity, names->count + count,
                                  sizeof *names->items);
    struct hostlist_expansion expansion = {.room = arena_alloc(arena, bytes, 1), .names = names};
    for (const char *text = without_inner_spaces(arena, list); *(text += strspn(text, SEPARATORS));)
        text = expand_item(&expansion, text, 0);
    return true;
}

// Folding. Neighbours that differ in one number before their first bracket become one item, round
// after round: r1n1,r1n2,r2n1,r2n2 gives r1n[1-2],r2n[1-2] and then r[1-2]n[1-2].

// What the items of one fold share: all but the number after the prefix.
struct fold_pattern {
    const char *item, *suffix;
    size_t prefix_length;
};

// The width of the item's number; 0 if it does not fit the pattern.
static size_t number_width(const struct fold_pattern *pattern, const char *item)
{
    if (strncmp(item, pattern->item, pattern->prefix_length) != 0)
        return 0;
    const char *number = item + pattern->prefix_length;
    size_t width = strspn(number, DIGITS);
    return width <= MOST_DIGITS && strcmp(number + width, pattern->suffix) == 0 ? width : 0;
}

static bool find_pattern(const char *a, const char *b, struct fold_pattern *pattern)
{
    size_t shared = 0;
    while (a[shared] && a[shared] != '[' && a[shared] == b[shared])
        shared++;
    if (a[shared] == b[shared])
        return false;
    while (shared > 0 && is_digit(a[shared - 1]))
        shared--;
    *pattern = (struct fold_pattern){a, a + shared + strspn(a + shared, DIGITS), shared};
    return number_width(pattern, a) && number_width(pattern, b);
}

// Writes the range that starts at the first item, and returns how many items it covers.
static size_t fold_range(struct text *text, const struct fold_pattern *pattern,
                         const char *const *items, size_t count)
{
    char next[MOST_DIGITS + 1];
    size_t at = pattern->prefix_length, width = number_width(pattern, items[0]), taken = 1;
    text_add(text, items[0] + at, width);
    memcpy(next, items[0] + at, width);
    for (; taken < count; taken++) {
        size_t next_width = increment(next, width);
        if (number_width(pattern, items[taken]) != next_width ||
            memcmp(items[taken] + at, next, next_width) != 0)
            break;
        width = next_width;
    }
    if (taken > 1) {
        text_add(text, "-", 1);
        text_add(text, items[taken - 1] + at, width);
    }
    return taken;
}

static struct strings fold_round(struct arena *arena, const char *const *items, size_t count,
                                 bool ends_only)
{
    struct strings folded = {0};
    for (size_t i = 0; i < count;) {
        struct fold_pattern pattern;
        if (i + 1 == count || !find_pattern(items[i], items[i + 1], &pattern) ||
            (ends_only && pattern.suffix[0])) {
            LIST_ADD(arena, &folded, items[i++]);
            continue;
        }
        struct text text = {.arena = arena};
        text_add(&text, pattern.item, pattern.prefix_length);
        for (const char *opener = "["; i < count && number_width(&pattern, items[i]);) {
            text_add(&text, opener, 1);
            i += fold_range(&text, &pattern, items + i, count - i);
            opener = ",";
        }
        text_add(&text, "]", 1);
        text_add_string(&text, pattern.suffix);
        LIST_ADD(arena, &folded, text.bytes);
    }
    return folded;
}

const char *hostlist_fold(struct arena *arena, const char *const *names, size_t count)
{
    struct arena scratch = {0};
    struct strings items = fold_round(&scratch, names, count, false);
    while (items.count > 1 && items.count < count) {
        count = items.count;
        items = fold_round(&scratch, items.items, count, false);
    }
    const char *list = text_join(arena, &items, ",");
    arena_free(&scratch);
    return list;
}

const char *hostlist_fold_for_slurm(struct arena *arena, const char *const *names, size_t count)
{
    struct strings items = fold_round(arena, names, count, true);
    return text_join(arena, &items, ",");
}

const char *hostlist_fold_numbers(struct arena *arena, const uint32_t *numbers, size_t count)
{
    struct text text = {.arena = arena};
    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first; last + 1 < count && numbers[last + 1] == (uint64_t)numbers[last] + 1;)
            last++;
        text_add_format(&text, "%s%u", first ? "," : "", numbers[first]);
        if (last > first)
            text_add_format(&text, "-%u", numbers[last]);
    }
    return text_string(&text);
}

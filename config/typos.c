#include "config/typos.h"

#include <string.h>

enum { MOST_WORDS_LISTED = 24 };

bool node_check_typing(const struct yaml_node *node, struct error *error)
{
    static const struct {
        const char *character, *cause;
    } marks[] = {
        {"\u201c", "curly quotes"},          {"\u201d", "curly quotes"},
        {"\u2018", "curly quotes"},          {"\u201e", "curly quotes"},
        {"\u200b", "a zero-width space"},    {"\ufeff", "a byte order mark"},
        {":\u00a0", "a non-breaking space"},
    };
    const char *text = node->text, *cause = NULL;
    if (!node->plain || !strpbrk(text, "\xc2\xe2\xef"))
        return true;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strstr(text, marks[i].character))
            cause = marks[i].cause;
    // These two have their uses inside a value: "80 GiB", "Ann's".
    if (strncmp(text, "\u2019", 3) == 0)
        cause = "curly quotes";
    if (node->count >= 2 &&
        (strncmp(text, "\u00a0", 2) == 0 || strcmp(text + node->count - 2, "\u00a0") == 0))
        cause = "a non-breaking space";
    if (!cause)
        return true;
    error_at(error, node->place, "this text has %s", cause);
    return error_help(error, "type it again with plain spaces and straight quotes (\"); to keep it "
                             "as it is, put straight quotes around it");
}

const char *words_listed(struct arena *arena, const char *const *words, size_t count)
{
    struct strings list = {0};
    for (size_t i = 0; i < count && i <= MOST_WORDS_LISTED; i++)
        LIST_ADD(arena, &list, i < MOST_WORDS_LISTED ? words[i] : "...");
    return text_join(arena, &list, ", ");
}

bool help_with_words(struct error *error, const char *typed, const char *const *words, size_t count)
{
    const char *closest = text_closest(typed, words, count);
    if (closest)
        return error_help(error, "did you mean \"%s\"?", closest);
    return error_help(error, "write one of: %s", words_listed(error->arena, words, count));
}

#include "engine/known_secrets.h"

#include <ctype.h>
#include <string.h>

#include "engine/secrets.h"

#define TRIMMED " \t\r\n\"'"

// Shorter values, such as 1 or INFO, are no secrets and are found all over any log.
enum { SHORTEST = 5 };

static void add_part(struct arena *arena, struct known_secrets *known, const char *start,
                     const char *end)
{
    while (start < end && strchr(TRIMMED, *start))
        start++;
    while (start < end && strchr(TRIMMED, end[-1]))
        end--;
    size_t length = end - start;
    uint32_t index = (uint32_t)known->all.count;
    if (length < SHORTEST || map_add(arena, &known->by_text, start, length, index) != index)
        return;
    uint32_t alike =
        map_add(arena, &known->by_start, start, SHORTEST, (uint32_t)known->newest.count);
    if (alike == known->newest.count)
        LIST_ADD(arena, &known->newest, MAP_ABSENT);
    LIST_ADD(arena, &known->all, (struct known_secret){start, length, known->newest.items[alike]});
    known->newest.items[alike] = index;
}

// Each line counts alone too, since a text may have only the end of a key, or other line ends.
void known_secrets_add(struct arena *arena, struct known_secrets *known, const char *value)
{
    add_part(arena, known, value, value + strlen(value));
    for (const char *line = value, *end; *line; line = end + (*end != '\0')) {
        end = line + strcspn(line, "\r\n");
        add_part(arena, known, line, end);
    }
}

void known_secrets_add_command(struct arena *arena, struct known_secrets *known,
                               const struct strings *command)
{
    struct strings found = {0};
    secrets_list(arena, command, &found);
    LIST_EACH (value, &found)
        known_secrets_add(arena, known, *value);
}

// In capitals, any name that ends in KEY would make a secret of a word such as "train".
void known_secrets_add_variable(struct arena *arena, struct known_secrets *known, const char *entry)
{
    char *lowered = text_format(arena, "%s", entry);
    for (char *at = lowered; *at && *at != '='; at++)
        *at = (char)tolower((unsigned char)*at);
    known_secrets_add_command(arena, known, &(struct strings){(const char *[]){lowered}, 1, 1});
}

void known_secrets_add_env(struct arena *arena, struct known_secrets *known,
                           const struct request *request)
{
    struct map seen = {0}; // jobs may share their variables, through an alias
    LIST_EACH (job, &request->jobs)
        LIST_EACH (variable, &job->env) {
            uint32_t index = (uint32_t)seen.count;
            if (variable->value &&
                map_add(arena, &seen, variable, sizeof *variable, index) == index)
                known_secrets_add_variable(
                    arena, known, text_format(arena, "%s=%s", variable->key, variable->value));
        }
}

// Of the longest that the text begins with; 0 if there is none.
static size_t length_of_match(const struct known_secrets *known, const char *text, size_t left)
{
    uint32_t alike = left < SHORTEST ? MAP_ABSENT : map_find(&known->by_start, text, SHORTEST);
    size_t longest = 0;
    for (uint32_t i = alike == MAP_ABSENT ? alike : known->newest.items[alike]; i != MAP_ABSENT;
         i = known->all.items[i].older) {
        const struct known_secret *secret = &known->all.items[i];
        if (secret->length <= left && memcmp(text, secret->text, secret->length) == 0)
            longest = MAX(longest, secret->length);
    }
    return longest;
}

// Those that touch or overlap become one.
static const char *withhold_copies(struct arena *arena, const struct known_secrets *known,
                                   const char *text)
{
    struct text kept = {.arena = arena};
    const char *copied = text, *end = known->all.count ? text + strlen(text) : text;
    for (const char *at = text; at < end; at++) {
        size_t length = length_of_match(known, at, end - at);
        if (length && (at > copied || at == text)) {
            text_add(&kept, copied, at - copied);
            text_add_string(&kept, WITHHELD);
        }
        if (length)
            copied = MAX(copied, at + length);
    }
    if (copied == text)
        return text;
    text_add_string(&kept, copied);
    return text_string(&kept);
}

struct strings known_secrets_withhold(struct arena *arena, const struct known_secrets *known,
                                      const struct strings *command)
{
    struct strings words = {0};
    LIST_EACH (word, command)
        LIST_ADD(arena, &words, withhold_copies(arena, known, *word));
    return secrets_withhold(arena, &words);
}

const char *known_secrets_withhold_in_text(struct arena *arena, const struct known_secrets *known,
                                           const char *text)
{
    return secrets_withhold_in_text(arena, withhold_copies(arena, known, text));
}

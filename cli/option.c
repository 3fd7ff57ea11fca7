#include "cli/option.h"

#include <string.h>
#include <strings.h>

#include "base/units.h"

struct strings option_split_choices(struct arena *arena, const char *choices)
{
    struct strings list = {0};
    for (char *rest = text_format(arena, "%s", choices); rest;)
        LIST_ADD(arena, &list, strsep(&rest, "|"));
    return list;
}

bool option_find_choice(const char *subject, const char *choices, const char **typed,
                        unsigned *index, struct error *error)
{
    struct strings list = option_split_choices(error->arena, choices);
    for (unsigned i = 0; i < list.count; i++) {
        if (strcasecmp(list.items[i], *typed) == 0) {
            *typed = list.items[i];
            *index = i;
            return true;
        }
    }
    const char *all = text_join(error->arena, &list, ", ");
    const char *closest = text_closest(*typed, list.items, list.count);
    error_fail(error, STATUS_INPUT, "%s does not take \"%s\"", subject, *typed);
    if (closest)
        return error_help(error, "did you mean \"%s\"? The choices are %s", closest, all);
    return error_help(error, "the choices are %s", all);
}

static bool name_in_refusal(const struct option_spec *option, struct error *error)
{
    if (option->note)
        return error_note(error, "%s", option->note);
    return error_note(error, "that is the value of --%s", option->name);
}

bool option_set(const struct option_spec *option, const char *text, int64_t now_ms,
                struct error *error)
{
    const struct place nowhere = {0};
    uint64_t count;
    switch (option->type) {
    case OPTION_IS_FLAG:
        *(bool *)option->field = true;
        break;
    case OPTION_IS_TEXT:
        *(const char **)option->field = text;
        break;
    case OPTION_IS_TEXTS: // each was added as it was read
        break;
    case OPTION_IS_ENUM:
        return option_find_choice(option->name, option->choices, &text, option->field, error);
    case OPTION_IS_COUNT:
        if (!units_parse_count(text, nowhere, option->least, option->most, &count, error))
            return name_in_refusal(option, error);
        *(uint32_t *)option->field = (uint32_t)count;
        break;
    case OPTION_IS_DURATION:
        if (*text)
            return units_parse_duration(text, nowhere, option->field, error) ||
                   name_in_refusal(option, error);
        *(int64_t *)option->field = option->implied_seconds;
        break;
    case OPTION_IS_TIME_LIMIT:
        return units_parse_time_limit(text, nowhere, option->field, error) ||
               name_in_refusal(option, error);
    case OPTION_IS_TIME:
        return timestamp_parse(text, now_ms, option->field, error);
    }
    return true;
}

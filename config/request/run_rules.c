#include "config/request/run_rules.h"

#include <string.h>

#include "base/hostlist.h"
#include "base/number_list.h"
#include "base/units.h"

bool read_time_limit(struct field field, int64_t *seconds, struct error *error)
{
    const char *text = NULL;
    return !field.node || (field_word(field, &text, error) &&
                           units_parse_time_limit(text, field.node->place, seconds, error));
}

// A second or more. `without` says what leaving the key out does.
static bool read_duration(struct field field, const char *without, int64_t *seconds,
                          struct error *error)
{
    const char *text = NULL;
    if (!field.node)
        return true;
    if (!field_word(field, &text, error) ||
        !units_parse_duration(text, field.node->place, seconds, error))
        return false;
    if (*seconds > 0)
        return true;
    error_at(error, field.node->place, "`%s` must be a second or more", field.name);
    return error_help(error, "leave it out to %s", without);
}

// Unlike a word, it may be long.
static bool read_line(struct field field, const char **text, struct error *error)
{
    return !field.node || (field_require(field, error) && field_text(field, text, error));
}

static bool read_script(struct field field, const char **script, struct error *error)
{
    if (!field.node || field.node->kind != NODE_LIST)
        return read_line(field, script, error);
    error_at(error, field.node->place, "`%s` must be one shell command, not a list", field.name);
    return error_help(error, "write it as you would type it, without the brackets and commas");
}

// 0, "0-3, 8" and [0-3, 8] all become a number list.
static bool read_ranks(struct arena *arena, struct field field, const char **ranks,
                       struct error *error)
{
    if (!field.node || node_is(field.node, "all"))
        return true;
    struct text list = {.arena = arena};
    for (uint32_t i = 0; i < field_length(field); i++) {
        const char *word = "";
        if (!field_word(field_item(field, i), &word, error))
            return false;
        text_add_string(&list, i ? "," : "");
        for (const char *at = word; *at; at++)
            if (*at != ' ' || (at > word && !strchr(", ", at[-1])))
                text_add(&list, at, 1);
    }
    *ranks = text_string(&list);
    if (list.length && number_list_is_well_formed(*ranks, list.length))
        return true;
    error_at(error, field.node->place, "`%s` must be a list of ranks", field.name);
    return error_help(error, "write `0`, or `0-3,8`");
}

static bool read_srun_options(struct arena *arena, struct field field, struct strings *options,
                              struct error *error)
{
    for (uint32_t i = 0; i < field_length(field); i++) {
        struct field item = field_item(field, i);
        const char *word = "";
        if (!read_line(item, &word, error))
            return false;
        if (*word == '-' && (word[strcspn(word, "= ")] == ' ' || strstr(word, " --"))) {
            error_at(error, item.node->place, "each item of `%s` must be one word", field.name);
            return error_help(error, "write a list, such as [--mpi=pmix, --cpu-bind=none]");
        }
        LIST_ADD(arena, options, word);
    }
    return true;
}

bool read_run_rules(struct arena *arena, const union request_keys *keys, struct run_rules *rules,
                    struct error *error)
{
    return field_count(keys->restarts, 0, MAX_RESTARTS, &rules->restarts, error) &&
           field_count(keys->spares, 0, MAX_HOSTS, &rules->spares, error) &&
           read_time_limit(keys->time, &rules->time_seconds, error) &&
           read_duration(keys->hang_after, "let tasks be silent for any time",
                         &rules->hang_after_seconds, error) &&
           read_line(keys->progress, &rules->progress, error) &&
           read_line(keys->log_dir, &rules->log_dir, error) &&
           read_script(keys->on_drain, &rules->on_drain, error) &&
           read_ranks(arena, keys->terminal_ranks, &rules->terminal_ranks, error) &&
           read_script(keys->pairs, &rules->pairs, error) &&
           read_srun_options(arena, keys->srun_options, &rules->srun_options, error);
}

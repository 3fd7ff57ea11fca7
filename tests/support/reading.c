#include "tests/support/reading.h"

#include <stdlib.h>

#include "config/source.h"

struct reading {
    struct error error;
    struct arena arena;
};

int reading_setup(void **state)
{
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading)
        return -1;
    reading->error.arena = &reading->arena;
    *state = reading;
    return 0;
}

int reading_teardown(void **state)
{
    struct reading *reading = *state;
    arena_free(&reading->arena);
    free(reading);
    return 0;
}

const struct source *reading_source(struct error *error, const char *text)
{
    const struct source *source =
        source_from_bytes(error->arena, "dir/test.yaml", text, strlen(text), error);
    assert_non_null(source);
    return source;
}

const char *reading_repeat(struct error *error, const char *text, size_t times)
{
    struct text repeated = {.arena = error->arena};
    while (times--)
        text_add_string(&repeated, text);
    return text_string(&repeated);
}

const char *reading_error_text(const struct error *error)
{
    struct text text = {.arena = error->arena};
    text_add_format(&text, "%u:%u: %s", error->place.line, error->place.column,
                    error->message ? error->message : "");
    if (error->other_message)
        text_add_format(&text, "; %u:%u: %s", error->other_place.line, error->other_place.column,
                        error->other_message);
    LIST_EACH (note, &error->notes)
        text_add_format(&text, "; %s", *note);
    if (error->help)
        text_add_format(&text, "; help: %s", error->help);
    return text_string(&text);
}

void assert_refused(bool accepted, const struct error *error, struct refusal refusal)
{
    if (accepted)
        fail_msg("accepted: %.500s", refusal.input);
    const char *text = reading_error_text(error);
    if (error->status != STATUS_INPUT || !error->help || !strstr(text, refusal.said))
        fail_msg("%.500s\nwanted: %s\ngot:    %s", refusal.input, refusal.said, text);
}

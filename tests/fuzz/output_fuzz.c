#include <jansson.h>
#include <string.h>

#include "report/error.h"
#include "report/escape.h"
#include "report/unicode.h"
#include "tests/fuzz/fuzz.h"

static void check_inert(const char *text)
{
    for (const char *at = text; *at; at += utf8_first(at).length) {
        uint32_t code = utf8_first(at).code;
        FUZZ_CHECK(!unicode_is_control(code) || code == '\n' || code == '\t' ||
                   (code == '\r' && at[1] == '\n'));
    }
}

static void check_escapers(struct arena *arena, const char *text)
{
    const char *line = escape_terminal(arena, text), *field = escape_csv(arena, text);
    check_inert(line);
    check_inert(field);
    FUZZ_CHECK(terminal_text_width(terminal_fit(arena, line, 7)) <= 7);
    FUZZ_CHECK(strcspn(field + (*field == '"'), "=+-@") > 0 || !*text);
    FUZZ_CHECK(!strpbrk(escape_html(arena, text), "<>\"'"));

    json_t *read =
        json_loads(text_format(arena, "\"%s\"", escape_json(arena, text)), JSON_DECODE_ANY, NULL);
    json_t *valid = json_string(text);
    FUZZ_CHECK(read && (!valid || json_equal(read, valid)));
    json_decref(read);
    json_decref(valid);
}

// The first bytes choose two places and the terminal's width, and the rest is a file and a message.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { CHOICES = 6 };
    if (size < CHOICES)
        return 0;
    struct arena arena = {0};
    const char *text = text_copy(&arena, (const char *)data + CHOICES, size - CHOICES);
    check_escapers(&arena, text);

    const struct source source = {text, text, size - CHOICES};
    const struct error error = {.message = text,
                                .place = {&source, data[0] % 4, data[1], data[2]},
                                .other_message = text,
                                .other_place = {&source, data[3] % 4, data[4], 0}};
    char *printed;
    size_t length;
    struct terminal terminal = {.file = open_memstream(&printed, &length), .width = data[5]};
    report_error(&terminal, &error);
    fclose(terminal.file);
    check_inert(printed);
    free(printed);
    arena_free(&arena);
    return 0;
}

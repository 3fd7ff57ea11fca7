#include "report/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "report/escape.h"
#include "report/unicode.h"

enum { USUAL_WIDTH = 80 };

static const char *const style_codes[] = {
    [STYLE_BOLD] = "1",
    [STYLE_DIM] = "2",
    [STYLE_BAD] = "1;31",
    [STYLE_WARNING] = "1;33",
    [STYLE_GOOD] = "32",
    [STYLE_ACCENT] = "1;34",
    [STYLE_COMMAND] = "36",
    [STYLE_SERIES] = "94",
    "95",
    "96",
    "92",
    "93",
};

struct terminal terminal_open(FILE *file)
{
    struct terminal terminal = {.file = file};
    if (!isatty(fileno(file)))
        return terminal;
    const char *no_colour = getenv("NO_COLOR");
    struct winsize size = {0};
    ioctl(fileno(file), TIOCGWINSZ, &size);
    terminal.interactive = !text_equal(getenv("TERM"), "dumb");
    terminal.colour = terminal.interactive && !(no_colour && *no_colour);
    terminal.width = size.ws_col ? size.ws_col : USUAL_WIDTH;
    terminal.height = size.ws_row;
    return terminal;
}

void terminal_repeat(const struct terminal *terminal, enum style style, const char *text,
                     size_t times)
{
    struct arena scratch = {0};
    const char *safe = escape_terminal_lines(&scratch, text);
    bool styled = terminal->colour && style != STYLE_PLAIN && *safe && times;
    if (styled)
        fprintf(terminal->file, "\033[%sm", style_codes[style]);
    for (size_t i = 0; i < times; i++)
        fputs(safe, terminal->file);
    if (styled)
        fputs("\033[0m", terminal->file);
    arena_free(&scratch);
}

void terminal_write(const struct terminal *terminal, enum style style, const char *text)
{
    terminal_repeat(terminal, style, text, 1);
}

void terminal_print(const struct terminal *terminal, enum style style, const char *format, ...)
{
    struct arena scratch = {0};
    va_list arguments;
    va_start(arguments, format);
    terminal_write(terminal, style, text_vformat(&scratch, format, arguments));
    va_end(arguments);
    arena_free(&scratch);
}

// The end of the longest start of `text` that fits in `room`, which is reduced by its width.
static const char *take(const char *text, size_t *room)
{
    while (*text) {
        struct utf8_character character = utf8_first(text);
        uint32_t width = unicode_width(character.code);
        if (width > *room)
            break;
        *room -= width;
        text += character.length;
    }
    return text;
}

size_t terminal_text_width(const char *text)
{
    size_t room = SIZE_MAX;
    take(text, &room);
    return SIZE_MAX - room;
}

const char *terminal_fit(struct arena *arena, const char *text, size_t width)
{
    size_t room = width;
    if (!*take(text, &room))
        return text;
    room = width ? width - 1 : 0;
    return text_format(arena, "%.*s…", (int)(take(text, &room) - text), text);
}

const char *terminal_fit_ends(struct arena *arena, const char *text, size_t width)
{
    size_t whole = terminal_text_width(text);
    if (whole <= width || width < 2)
        return terminal_fit(arena, text, width);
    size_t room = width / 3, skipped = whole - width + 1;
    const char *cut = take(text, &room), *end = take(cut, &skipped);
    if (skipped) // a wide character lies across the cut
        end = take(end, &(size_t){2});
    return text_format(arena, "%.*s…%s", (int)(cut - text), text, end);
}

const char *terminal_fit_list(struct arena *arena, const char *list, size_t width)
{
    if (strnlen(list, width + 1) <= width)
        return list;
    const char *comma = memrchr(list, ',', width - MIN(width, 3));
    if (!comma)
        return terminal_fit(arena, list, width);
    bool in_brackets = comma[strcspn(comma, "[]")] == ']';
    return text_format(arena, "%.*s,…%s", (int)(comma - list), list, in_brackets ? "]" : "");
}

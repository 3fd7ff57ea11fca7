// Where text for people goes. Nothing in report/ tests its writes: the caller flushes the file at
// the end and looks at ferror().
#pragma once

#include <stdio.h>

#include "base/text.h"

// `(struct terminal){.file = file}` is a plain file: no colour and no edge.
struct terminal {
    FILE *file;
    bool interactive; // a terminal that understands escapes
    bool colour;
    uint32_t width, height; // 0 where there is no edge
};

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_BAD,
    STYLE_WARNING,
    STYLE_GOOD,
    STYLE_ACCENT,
    STYLE_COMMAND,
    STYLE_SERIES, // the first of SERIES_STYLES colours that only tell things apart
};

enum { SERIES_STYLES = 5 };

// Colour only on a terminal, and not under NO_COLOR or TERM=dumb.
struct terminal terminal_open(FILE *file);

// These escape what they write. Of the control characters, they pass on only tabs and line ends,
// so put a value that must stay on its line through escape_terminal() first.
void terminal_write(const struct terminal *terminal, enum style style, const char *text);
void terminal_print(const struct terminal *terminal, enum style style, const char *format, ...)
    PRINTF_LIKE(3, 4);
void terminal_repeat(const struct terminal *terminal, enum style style, const char *text,
                     size_t times);

// The columns that one line of escaped text takes.
size_t terminal_text_width(const char *text);
// The text itself if it fits, else its start and an ellipsis.
const char *terminal_fit(struct arena *arena, const char *text, size_t width);
// The same, with the ellipsis a third of the way in.
const char *terminal_fit_ends(struct arena *arena, const char *text, size_t width);
// A list with commas, cut after a whole item if it is too wide: "gpu[01-04,09,…]".
const char *terminal_fit_list(struct arena *arena, const char *list, size_t width);

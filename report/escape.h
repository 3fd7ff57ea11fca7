// Users' text, made to stay text wherever it is written. Each function returns `text` itself, and
// allocates nothing, if it is safe as it is.
#pragma once

#include "base/text.h"

// One line for a terminal: controls and invalid bytes are spelt out, as \n, \x1b or \u202e.
const char *escape_terminal(struct arena *arena, const char *text);
// The same, but tabs and line ends stay.
const char *escape_terminal_lines(struct arena *arena, const char *text);
// A whole field, quoted if need be. What a spreadsheet would run as a formula gets a leading '.
const char *escape_csv(struct arena *arena, const char *text);
// What goes between a JSON string's quotes, in ASCII. An invalid byte becomes U+FFFD.
const char *escape_json(struct arena *arena, const char *text);
// For an element's content or a quoted attribute.
const char *escape_html(struct arena *arena, const char *text);
// One word for a POSIX shell, which reads it back byte for byte.
const char *escape_shell(struct arena *arena, const char *text);

// The length of the start of `text` that is printable ASCII with no quote, backslash, comma or
// semicolon.
size_t escape_plain_length(const char *text);

#include "report/escape.h"

#include <jansson.h>
#include <string.h>

#include "report/unicode.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

size_t escape_plain_length(const char *text)
{
    static const bool plain[256] = {
        [' ' ... '!'] = true, ['#' ... '+'] = true, ['-' ... ':'] = true,
        ['<' ... '['] = true, [']' ... '~'] = true,
    };
    const unsigned char *at = (const unsigned char *)text;
    while (plain[*at])
        at++;
    return (size_t)(at - (const unsigned char *)text);
}

// Commas and semicolons matter only in CSV.
static bool is_plain(const char *text)
{
    for (;; text++) {
        text += escape_plain_length(text);
        if (*text != ',' && *text != ';')
            return !*text;
    }
}

// Adds what stands for the character at `at` and returns true, or returns false if it may stay.
typedef bool replacer(struct text *out, const char *at, uint32_t code);

static const char *replace(struct arena *arena, const char *text, replacer *add_replacement)
{
    struct text out = {.arena = arena}, replacement = {.arena = arena};
    const char *copied = text, *at = text;
    while (*at) {
        struct utf8_character character = utf8_first(at);
        replacement.length = 0;
        if (add_replacement(&replacement, at, character.code)) {
            text_add(&out, copied, (size_t)(at - copied));
            text_add(&out, replacement.bytes, replacement.length);
            copied = at + character.length;
        }
        at += character.length;
    }
    if (copied == text)
        return text;
    text_add_string(&out, copied);
    return out.bytes;
}

static bool spell_control(struct text *out, const char *at, uint32_t code)
{
    if (!unicode_is_control(code))
        return false;
    if (code == '\n' || code == '\r' || code == '\t')
        text_add_string(out, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
    else if (code < 0x80 || code == UTF8_INVALID)
        text_add_format(out, "\\x%02x", (unsigned char)*at);
    else
        text_add_format(out, "\\u%04x", code);
    return true;
}

static bool spell_control_in_lines(struct text *out, const char *at, uint32_t code)
{
    bool layout = code == '\n' || code == '\t' || (code == '\r' && at[1] == '\n');
    return !layout && spell_control(out, at, code);
}

const char *escape_terminal(struct arena *arena, const char *text)
{
    return is_plain(text) ? text : replace(arena, text, spell_control);
}

const char *escape_terminal_lines(struct arena *arena, const char *text)
{
    return replace(arena, text, spell_control_in_lines);
}

static bool double_quotes(struct text *out, const char *at, uint32_t code)
{
    if (code != '"')
        return spell_control_in_lines(out, at, code);
    text_add_string(out, "\"\"");
    return true;
}

const char *escape_csv(struct arena *arena, const char *text)
{
    const char *first = text;
    while (*first == ' ' || *first == '\t' || *first == '\r' || *first == '\n')
        first++;
    bool formula = *first == '=' || *first == '+' || *first == '-' || *first == '@';
    if (!formula && !text[escape_plain_length(text)])
        return text;
    const char *field = replace(arena, text, double_quotes);
    const char *quote = strpbrk(field, "\",;\t\r\n") ? "\"" : "";
    return text_format(arena, "%s%s%s%s", quote, formula ? "'" : "", field, quote);
}

static bool mark_invalid(struct text *out, const char *at, uint32_t code)
{
    (void)at;
    if (code == UTF8_INVALID)
        text_add_string(out, "\uFFFD");
    return code == UTF8_INVALID;
}

const char *escape_json(struct arena *arena, const char *text)
{
    if (is_plain(text))
        return text;
    const size_t flags = JSON_ENCODE_ANY | JSON_ENSURE_ASCII;
    json_t *string = json_string(replace(arena, text, mark_invalid));
    size_t size = string ? json_dumpb(string, NULL, 0, flags) : 0;
    char *quoted = arena_alloc(arena, size, 1);
    if (!size || json_dumpb(string, quoted, size, flags) != size)
        out_of_memory();
    json_decref(string);
    quoted[size - 1] = '\0';
    return quoted + 1;
}

static bool name_markup(struct text *out, const char *at, uint32_t code)
{
    if (code != '&' && code != '<' && code != '>' && code != '"' && code != '\'')
        return spell_control_in_lines(out, at, code);
    text_add_format(out, "&#%u;", code);
    return true;
}

const char *escape_html(struct arena *arena, const char *text)
{
    return replace(arena, text, name_markup);
}

static bool reopen_quotes(struct text *out, const char *at, uint32_t code)
{
    (void)at;
    if (code == '\'')
        text_add_string(out, "'\\''");
    return code == '\'';
}

const char *escape_shell(struct arena *arena, const char *text)
{
    if (*text && !text[strspn(text, LETTERS_AND_DIGITS "_-+./:,@%")])
        return text;
    return text_format(arena, "'%s'", replace(arena, text, reopen_quotes));
}

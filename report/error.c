#include "report/error.h"

#include <stdlib.h>
#include <string.h>

#include "report/escape.h"
#include "report/json.h"
#include "report/unicode.h"

enum {
    EXCERPT_WIDTH = 100,
    NARROWEST_EXCERPT = 24,
    LONGEST_MESSAGE = 4000, // messages quote the input, which can be megabytes on one line
};

// A line of a file as it is shown, and the columns to mark under it.
struct source_excerpt {
    const char *line;
    size_t mark_start, mark_width;
};

struct error_printer {
    const struct terminal *terminal;
    struct arena *arena;
    int gutter; // the width of the line numbers
};

static const char *line_end(const struct source *source, const char *at)
{
    while (at < source->text + source->size && *at != '\n' && *at != '\r')
        at++;
    return at;
}

static const char *line_start(struct place place)
{
    const char *at = place.source->text, *end = at + place.source->size;
    if (strncmp(at, "\uFEFF", 3) == 0)
        at += 3;
    for (uint32_t line = 1; line < place.line && at < end; line++) {
        at = line_end(place.source, at);
        if (at < end)
            at += at[0] == '\r' && at[1] == '\n' ? 2 : 1;
    }
    return at;
}

static const char *shown_character(struct arena *arena, const char *at, uint32_t length)
{
    if (*at == '\t' || !*at)
        return *at ? "    " : "\\x00";
    return escape_terminal(arena, text_copy(arena, at, length));
}

// Of a long line, shows the part around the place.
static struct source_excerpt excerpt_of(struct arena *arena, struct place place, size_t room)
{
    const char *at = line_start(place), *end = line_end(place.source, at);
    size_t first = MAX(place.column, 1) - 1, last = first + MAX(place.length, 1);
    size_t skipped = 0, width = 0;
    if ((size_t)(end - at) > room && first > room / 2)
        skipped = first - room / 3;

    struct source_excerpt excerpt = {0};
    struct text line = {.arena = arena};
    if (skipped) {
        text_add_string(&line, "…");
        excerpt.mark_start = width = 1;
    }
    for (size_t index = 0; at < end; index++) {
        if (width >= room && index > first) {
            text_add_string(&line, "…");
            break;
        }
        uint32_t length = utf8_first(at).length;
        if (index >= skipped) {
            const char *shown = shown_character(arena, at, length);
            size_t shown_width = terminal_text_width(shown);
            text_add_string(&line, shown);
            width += shown_width;
            excerpt.mark_start += index < first ? shown_width : 0;
            excerpt.mark_width += index >= first && index < last ? shown_width : 0;
        }
        at += length;
    }
    excerpt.line = text_string(&line);
    excerpt.mark_width = MAX(excerpt.mark_width, 1);
    return excerpt;
}

// Later lines of the text start under its first.
static void print_text(const struct error_printer *printer, enum style style, const char *text,
                       size_t indent)
{
    text = terminal_fit(printer->arena, text, LONGEST_MESSAGE);
    for (;;) {
        size_t length = strcspn(text, "\n");
        terminal_write(printer->terminal, style, text_copy(printer->arena, text, length));
        fputc('\n', printer->terminal->file);
        if (!text[length] || !text[length + 1])
            return;
        text += length + 1;
        terminal_repeat(printer->terminal, STYLE_PLAIN, " ", indent);
    }
}

static bool has_line(struct place place)
{
    return place.source && place.source->text && place.line;
}

static void print_location(const struct error_printer *printer, const char *arrow,
                           struct place place)
{
    const struct terminal *terminal = printer->terminal;
    const char *path = place.source->path ? place.source->path : "input";
    terminal_print(terminal, STYLE_ACCENT, "%*s%s ", printer->gutter, "", arrow);
    terminal_write(terminal, STYLE_PLAIN, escape_terminal(printer->arena, path));
    if (place.line)
        fprintf(terminal->file, ":%u", place.line);
    if (place.line && place.column)
        fprintf(terminal->file, ":%u", place.column);
    fputc('\n', terminal->file);
    if (has_line(place)) {
        terminal_print(terminal, STYLE_ACCENT, "%*s |", printer->gutter, "");
        fputc('\n', terminal->file);
    }
}

static void print_excerpt(const struct error_printer *printer, struct place place, enum style style,
                          const char *mark, const char *label)
{
    const struct terminal *terminal = printer->terminal;
    size_t margin = (size_t)printer->gutter + 3;
    size_t room = terminal->width ? MAX(terminal->width, NARROWEST_EXCERPT + margin) - margin - 4
                                  : EXCERPT_WIDTH;
    struct source_excerpt excerpt = excerpt_of(printer->arena, place, room);
    terminal_print(terminal, STYLE_ACCENT, "%*u |", printer->gutter, place.line);
    terminal_print(terminal, STYLE_PLAIN, "%s%s\n", *excerpt.line ? " " : "", excerpt.line);
    terminal_print(terminal, STYLE_ACCENT, "%*s |", printer->gutter, "");
    terminal_repeat(terminal, STYLE_PLAIN, " ", excerpt.mark_start + 1);
    terminal_repeat(terminal, style, mark, excerpt.mark_width);
    print_text(printer, style, label ? text_format(printer->arena, " %s", label) : "",
               margin + excerpt.mark_start + excerpt.mark_width + 1);
}

static void print_footer(const struct error_printer *printer, const char *kind, const char *text)
{
    terminal_print(printer->terminal, STYLE_ACCENT, "%*s = ", printer->gutter, "");
    terminal_print(printer->terminal, STYLE_BOLD, "%s: ", kind);
    print_text(printer, STYLE_PLAIN, text, (size_t)printer->gutter + strlen(kind) + 5);
}

static void print_places(const struct error_printer *printer, const struct error *error,
                         enum style style)
{
    struct place place = error->place, other = error->other_place;
    bool together = has_line(place) && has_line(other) && place.source == other.source;
    bool other_first = together && other.line < place.line;

    if (place.source)
        print_location(printer, "-->", place);
    if (other_first)
        print_excerpt(printer, other, STYLE_ACCENT, "-", error->other_message);
    else if (has_line(place))
        print_excerpt(printer, place, style, "^", NULL);

    if (together && MAX(place.line, other.line) - MIN(place.line, other.line) > 1) {
        terminal_write(printer->terminal, STYLE_ACCENT, "...");
        fputc('\n', printer->terminal->file);
    } else if (!together && other.source) {
        print_location(printer, place.source ? ":::" : "-->", other);
    }

    if (other_first)
        print_excerpt(printer, place, style, "^", NULL);
    else if (has_line(other))
        print_excerpt(printer, other, STYLE_ACCENT, "-", error->other_message);
    else if (error->other_message)
        print_footer(printer, "note", error->other_message);
}

static void print_diagnostic(const struct terminal *terminal, enum style style, const char *kind,
                             const struct error *error)
{
    struct arena scratch = {0};
    uint32_t last_line = MAX(error->place.line, error->other_place.line);
    struct error_printer printer = {terminal, &scratch, snprintf(NULL, 0, "%u", last_line)};

    terminal_print(terminal, style, "%s: ", kind);
    print_text(&printer, STYLE_BOLD, error->message ? error->message : "", strlen(kind) + 2);
    print_places(&printer, error, style);
    for (size_t i = 0; i < error->notes.count; i++)
        print_footer(&printer, "note", error->notes.items[i]);
    if (error->help)
        print_footer(&printer, "help", error->help);
    arena_free(&scratch);
}

void report_error(const struct terminal *terminal, const struct error *error)
{
    print_diagnostic(terminal, STYLE_BAD, "error", error);
}

const char *report_error_text(struct arena *arena, const struct error *error, bool for_stderr)
{
    char *bytes;
    size_t length;
    struct terminal terminal = for_stderr ? terminal_open(stderr) : (struct terminal){0};
    if (!(terminal.file = open_memstream(&bytes, &length)))
        out_of_memory();
    report_error(&terminal, error);
    fclose(terminal.file);
    const char *text = text_copy(arena, bytes, length);
    free(bytes);
    return text;
}

void report_error_json(FILE *file, const struct error *error)
{
    struct arena scratch = {0};
    struct json_writer json = {.file = file, .pending.arena = &scratch};
    json_open_object(&json, NULL, JSON_LINES);
    json_put(&json, "error", cell_text(error->message));
    json_put_strings(&json, "notes", &error->notes);
    json_put(&json, "help", cell_text(error->help));
    json_close(&json);
    arena_free(&scratch);
}

void report_warning(const struct terminal *terminal, const struct error *error)
{
    print_diagnostic(terminal, STYLE_WARNING, "warning", error);
}

const char *report_notice_text(struct arena *arena, const struct terminal *terminal,
                               const char *notice)
{
    char *bytes;
    size_t length;
    struct terminal whole = *terminal;
    if (!(whole.file = open_memstream(&bytes, &length)))
        out_of_memory();
    struct error_printer printer = {.terminal = &whole, .arena = arena};
    terminal_write(&whole, STYLE_ACCENT, "note: ");
    print_text(&printer, STYLE_PLAIN, notice, strlen("note: "));
    fclose(whole.file);
    const char *text = text_copy(arena, bytes, length);
    free(bytes);
    return text;
}

// In one write, since many waiting runs may share a terminal.
void report_notice(const struct terminal *terminal, const char *format, ...)
{
    struct arena scratch = {0};
    va_list arguments;
    va_start(arguments, format);
    fputs(report_notice_text(&scratch, terminal, text_vformat(&scratch, format, arguments)),
          terminal->file);
    va_end(arguments);
    arena_free(&scratch);
}

#include "config/yaml_syntax.h"

#include <ctype.h>
#include <string.h>

#include "config/source.h"

struct place yaml_place(const struct source *source, yaml_mark_t start, yaml_mark_t end)
{
    size_t length = start.line == end.line ? end.column - start.column : 0;
    return (struct place){source, (uint32_t)start.line + 1, (uint32_t)start.column + 1,
                          (uint32_t)length};
}

// Counts from 0. A line past the end is empty.
static const char *line_text(struct arena *arena, const struct source *source, size_t number)
{
    const char *line = source->text;
    for (; number > 0 && *line; number--) {
        line = strchrnul(line, '\n');
        line += *line == '\n';
    }
    return text_copy(arena, line, strchrnul(line, '\n') - line);
}

static bool has_bracket_after_word(const char *line)
{
    for (const char *at = strchr(line, '['); at; at = strchr(at + 1, '['))
        if (at > line && (isalnum((unsigned char)at[-1]) || at[-1] == '-'))
            return true;
    return false;
}

// What is wrong with a line as people type it, whatever libyaml made of it.
static const char *hint_from_line(const char *line)
{
    const char *content = line + strspn(line, " -");
    if (*content == '\t')
        return "indent with spaces: YAML does not allow a tab here";
    if (strstr(line, "\u00a0"))
        return "the line has a non-breaking space; type it again with plain spaces";
    if (strstr(line, "\u201c") || strstr(line, "\u201d") || strstr(line, "\u2018"))
        return "the line has curly quotes; type them again as straight ones (\")";
    if (strncmp(content, "\u2013", 3) == 0 || strncmp(content, "\u2014", 3) == 0)
        return "begin a list item with a plain hyphen (-), not a long dash";
    if (strncmp(line, "```", 3) == 0)
        return "remove the ``` lines, which are Markdown";
    return NULL;
}

// libyaml reads a // comment as text, and fails at that line or the next.
static bool is_near_slash_comment(struct arena *arena, const struct source *source, size_t number)
{
    for (size_t i = number ? number - 1 : 0; i <= number; i++) {
        const char *line = line_text(arena, source, i);
        if (strncmp(line, "//", 2) == 0 || strstr(line, " //") || strstr(line, "\t//"))
            return true;
    }
    return false;
}

static const char *hint_from_problem(const char *problem, const char *context, const char *line)
{
    if (strstr(context, "alias") || strstr(context, "anchor"))
        return "a value that begins with * or & is special to YAML; quote it: \"*\"";
    if (strstr(context, "flow") && has_bracket_after_word(line))
        return "inside { } or [ ], a host list has to be text; quote it: \"gpu[01-04]\"";
    if (strstr(context, "flow"))
        return "put a comma between items and close each bracket; if a value has , : [ ] { or }, "
               "quote it";
    if (strstr(problem, "escape") || strstr(problem, "hexdecimal"))
        return "inside double quotes, write a backslash as \\\\; or use single quotes";
    if (strstr(context, "quoted scalar"))
        return "close the quotes";
    if (strstr(context, "simple key"))
        return "write it as `key: value`, with a space after the colon";
    if (strstr(problem, "mapping values"))
        return "line the keys up, each with a space after its colon; if a value has \": \" in it, "
               "quote it";
    if (strstr(problem, "cannot start any token"))
        return "if the value begins with this character, quote it";
    return "line up the keys of a mapping and the items of a list; if this is one value, quote it";
}

bool yaml_syntax_error(const yaml_parser_t *parser, const struct source *source,
                       struct error *error)
{
    if (parser->error == YAML_MEMORY_ERROR)
        out_of_memory();
    if (parser->error == YAML_READER_ERROR) {
        error_at(error, source_place(source, parser->problem_offset, 0), "invalid YAML: %s",
                 parser->problem);
        return error_help(error, "delete the character, or write it as an escape in double quotes");
    }

    // Where something was never closed, libyaml notices later; its start is the place to look.
    const char *problem = parser->problem, *context = parser->context ? parser->context : "";
    bool unclosed = strstr(context, "simple key") || strstr(problem, "found unexpected");
    yaml_mark_t mark = parser->problem_mark;
    const char *line = line_text(error->arena, source, mark.line);
    if (*context && (unclosed || !*line)) {
        mark = parser->context_mark;
        line = line_text(error->arena, source, mark.line);
    }
    error_at(error, yaml_place(source, mark, mark), "invalid YAML: %s", problem);
    if (strstr(context, "flow") && parser->context_mark.line != mark.line)
        error_other(error, yaml_place(source, parser->context_mark, parser->context_mark),
                    "the bracket opens here");

    // "key:" and a non-breaking space is read as text, so libyaml fails only at a later line.
    const char *hint = hint_from_line(line), *glued = strstr(source->text, ":\u00a0");
    struct place place = glued ? source_place(source, glued + 1 - source->text, 2) : error->place;
    if (!hint && strstr(context, "flow") && is_near_slash_comment(error->arena, source, mark.line))
        hint = "remove the // comment, which neither JSON nor YAML has";
    if (!hint && place.line < error->place.line) {
        error_other(error, place, "this is a non-breaking space");
        hint = "type it again as a plain space";
    }
    return error_help(error, "%s", hint ? hint : hint_from_problem(problem, context, line));
}

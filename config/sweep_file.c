#include "config/sweep_file.h"

#include <ctype.h>
#include <string.h>

#include "base/units.h"
#include "base/utf8.h"
#include "config/source.h"

#define BLANKS " \t\f\v"
#define OPERATORS ";&|()<>"
#define GPU_VARIABLE "CUDA_VISIBLE_DEVICES="

// What editors and web pages leave at the edges of a line: a no-break space, a zero-width space,
// and the byte order mark of a file that was joined to another.
static const char *const unseen[] = {" ", "\t", "\f", "\v", "\u00a0", "\u200b", "\ufeff"};

static size_t unseen_at_edge(const char *start, const char *end, bool at_end)
{
    for (size_t i = 0; i < COUNT_OF(unseen); i++) {
        size_t length = strlen(unseen[i]);
        if (length <= (size_t)(end - start) &&
            memcmp(at_end ? end - length : start, unseen[i], length) == 0)
            return length;
    }
    return 0;
}

// As much of the shell's grammar as it takes to find a command's end, and its plainest mistakes.
struct shell_scan {
    const char *quote; // one that is open
    bool in_word, is_continued;
    bool does_more;         // it has an operator, or takes another command's output
    const char *background; // an & that nothing has followed yet
    const char *joint;      // the same for &&, || and |
    const char *gpu_choice;
};

static bool chooses_gpu(const char *word)
{
    if (strncmp(word, GPU_VARIABLE, strlen(GPU_VARIABLE)) != 0)
        return false;
    const char *value = word + strlen(GPU_VARIABLE);
    value += *value == '"' || *value == '\'';
    return isdigit((unsigned char)*value) || !strncmp(value, "GPU-", 4) ||
           !strncmp(value, "MIG-", 4);
}

static void scan_line(struct shell_scan *scan, const char *start, const char *end)
{
    scan->is_continued = false;
    for (const char *at = start; at < end; at++) {
        if (*at == '\\' && at + 1 == end) {
            scan->is_continued = true;
        } else if (*at == '\\' && !(scan->quote && *scan->quote == '\'')) {
            at++;
            scan->in_word = true;
            scan->background = scan->joint = NULL;
        } else if (scan->quote) {
            scan->quote = *at == *scan->quote ? NULL : scan->quote;
        } else if (*at == '#' && !scan->in_word) {
            return;
        } else if (strchr(BLANKS, *at)) {
            scan->in_word = false;
        } else {
            if (!scan->in_word && chooses_gpu(at))
                scan->gpu_choice = at;
            scan->joint = *at == '|' || (*at == '&' && scan->background) ? at : NULL;
            scan->background = *at == '&' && !scan->background ? at : NULL;
            scan->in_word = !strchr(OPERATORS, *at);
            scan->does_more |= !scan->in_word || *at == '`';
            scan->quote = *at == '"' || *at == '\'' ? at : NULL;
        }
    }
}

static bool begins_with_words(const char *command, const char *words)
{
    size_t length = strlen(words);
    return strncmp(command, words, length) == 0 && command[length] &&
           strchr(BLANKS, command[length]);
}

static bool only_sets_up(const char *command)
{
    static const char *const setting_up[] = {"cd",
                                             "export",
                                             "set",
                                             "module load",
                                             "conda activate",
                                             "mamba activate",
                                             "micromamba activate"};
    for (size_t i = 0; i < COUNT_OF(setting_up); i++)
        if (begins_with_words(command, setting_up[i]))
            return true;
    if (begins_with_words(command, "source") || begins_with_words(command, "."))
        return strstr(command, "activate");
    const char *at = command;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    return at > command && *at == '=' && !strpbrk(at, BLANKS);
}

static struct place place_of(const struct source *source, const char *at, size_t length)
{
    return source_place(source, at - source->text, length);
}

// The shell would refuse one line of such a command, and run the others.
static bool check_is_whole(const struct source *source, const char *start, const char *command,
                           const struct shell_scan *scan, struct error *error)
{
    // Inside these, quotes follow other rules.
    bool nests = strstr(command, "$(") || strstr(command, "${") || strstr(command, "$'") ||
                 strchr(command, '`');
    if (scan->joint || (scan->quote && !nests)) {
        error_at(error, place_of(source, scan->joint ? scan->joint : scan->quote, 1),
                 scan->joint ? "no command follows this" : "this quote is not closed");
        return error_help(error, "to continue a line, end it with a backslash");
    }
    static const char *const closing[] = {"done", "fi", "esac", "}", ")", "EOF"};
    size_t length = strcspn(command, BLANKS ";&|<>");
    for (size_t i = 0; i < COUNT_OF(closing); i++)
        if (length == strlen(closing[i]) && strncmp(command, closing[i], length) == 0) {
            error_at(error, place_of(source, start, length),
                     "this ends a block of several lines, but each line has a shell of its own");
            return error_help(error, "let a loop echo its commands, and pipe them to --each -");
        }
    return true;
}

static bool check_command(const struct source *source, const char *start, const char *command,
                          const struct shell_scan *scan, struct error *error)
{
    if (strlen(command) > MAX_SWEEP_COMMAND) {
        error_at(error, place_of(source, start, 0), "this command is longer than %s bytes",
                 units_count(error->arena, MAX_SWEEP_COMMAND));
        return error_help(error, "put it in a script, and name the script here");
    }
    if (scan->gpu_choice) {
        error_at(error, place_of(source, scan->gpu_choice, strcspn(scan->gpu_choice, BLANKS "\n")),
                 "this line would use a GPU that someone else may hold");
        return error_help(error, "remove this: each line gets the variable set to its own GPUs");
    }
    if (scan->background) {
        error_at(error, place_of(source, scan->background, 1),
                 "this line would count as finished even if its command failed");
        return error_help(error, "remove the &: lines run side by side without it");
    }
    if (*command == '-' || *command == '+') {
        error_at(error, place_of(source, start, strcspn(start, BLANKS "\n")),
                 "this line begins with an option, not a command");
        return error_help(error, "to continue the line before, end that one with a backslash");
    }
    if (!scan->does_more && only_sets_up(command)) {
        error_at(error, place_of(source, start, strcspn(start, "\n")),
                 "this would have no effect, since each line has a shell of its own");
        return error_help(error, "type it before `dpengine run`, or put it on each line with &&");
    }
    return true;
}

struct line_reader {
    const char *next, *end;
    uint32_t lines_read;
};

// Joins a line and those that continue it, and returns where the first begins.
static const char *read_command(struct line_reader *reader, struct text *command,
                                struct shell_scan *scan)
{
    const char *first = NULL;
    do {
        const char *start = reader->next, *end = strchrnul(start, '\n');
        reader->next = end + (end < reader->end);
        reader->lines_read++;
        for (size_t length; !command->length && (length = unseen_at_edge(start, end, false));)
            start += length;
        for (size_t length; (length = unseen_at_edge(start, end, true));)
            end -= length;
        first = command->length ? first : start;
        scan_line(scan, start, end);
        text_add(command, start, end - start - scan->is_continued);
    } while (scan->is_continued && reader->next < reader->end);
    return first;
}

static bool read_lines(struct arena *arena, const struct source *source, struct text *command,
                       struct sweep_lines *lines, struct error *error)
{
    struct line_reader reader = {source->text, .end = source->text + source->size};
    while (reader.next < reader.end) {
        uint32_t number = reader.lines_read + 1;
        const char *written = reader.next;
        struct shell_scan scan = {0};
        command->length = 0;
        const char *start = read_command(&reader, command, &scan);
        if (!command->length || *command->bytes == '#')
            continue;
        if (!check_command(source, start, command->bytes, &scan, error) ||
            !check_is_whole(source, start, command->bytes, &scan, error))
            return false;
        if (lines->count == MAX_SWEEP_LINES) {
            error_at(error, place_of(source, start, 0), "a sweep may have at most %s commands",
                     units_count(error->arena, MAX_SWEEP_LINES));
            return error_help(error, "divide the file, as with `split -l %d`", MAX_SWEEP_LINES);
        }
        LIST_ADD(arena, lines,
                 (struct sweep_line){number, text_copy(arena, command->bytes, command->length),
                                     written, .written_length = reader.next - written});
    }
    if (lines->count)
        return true;
    error_fail(error, STATUS_INPUT, "\"%s\" has no command to run", source->path);
    return error_help(error, "write one shell command on each line");
}

bool sweep_file_read(struct arena *arena, const struct source *source, struct sweep_lines *lines,
                     struct error *error)
{
    struct arena scratch = {0};
    struct sweep_lines found = {0};
    bool is_read = read_lines(arena, source, &(struct text){.arena = &scratch}, &found, error);
    arena_free(&scratch);
    if (is_read)
        *lines = found;
    return is_read;
}

const char *sweep_file_of_unfinished(struct arena *arena, const struct sweep_lines *lines)
{
    struct text text = {.arena = arena};
    uint32_t number = 1;
    LIST_EACH (line, lines) {
        if (line->state == RUN_HAS_FINISHED)
            continue;
        for (; number < line->number; number++)
            text_add_string(&text, "\n");
        text_add(&text, line->written, line->written_length);
        for (size_t i = 0; i < line->written_length; i++)
            number += line->written[i] == '\n';
    }
    return text_string(&text);
}

const char *sweep_file_name(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/'), *start = slash ? slash + 1 : path;
    if (!*start || text_equal(path, "-") || text_equal(path, "/dev/stdin") || strstr(path, "/fd/"))
        return "sweep";
    const char *dot = strrchr(start + 1, '.');
    char *name = text_copy(arena, start, dot ? (size_t)(dot - start) : strlen(start));
    for (char *at = name; *at; at += utf8_first(at).length) {
        uint32_t code = utf8_first(at).code;
        if (code == UTF8_INVALID || (code < 0x80 && !isalnum((int)code) && !strchr("._", *at)))
            *at = '-';
    }
    // It must pass neither for an id nor for an option.
    return *name != '-' && name[strspn(name, "0123456789")] ? name
                                                            : text_format(arena, "sweep-%s", name);
}

#include "base/yaml_writer.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "base/utf8.h"

#define PLAIN_PUNCTUATION "_-./ " // harmless even within brackets

struct yaml_collection {
    bool is_mapping, is_flow;
};

struct yaml_writer {
    struct arena arena; // holds the writer itself
    yaml_emitter_t emitter;
    LIST(struct yaml_collection) open;
    yaml_char_t *anchor; // of the next value
    bool has_root;
};

static int append_output(void *out, unsigned char *bytes, size_t length)
{
    text_add(out, (const char *)bytes, length);
    return true;
}

// libyaml fails only for lack of memory, or if the calls do not make a document.
static void emit(struct yaml_writer *writer, yaml_event_t *event, int initialized)
{
    if (initialized && yaml_emitter_emit(&writer->emitter, event))
        return;
    assert(writer->emitter.error != YAML_EMITTER_ERROR);
    out_of_memory();
}

static void emit_value(struct yaml_writer *writer, yaml_event_t *event, int initialized)
{
    emit(writer, event, initialized);
    writer->anchor = NULL;
    writer->has_root = true;
}

struct yaml_writer *yaml_writer_open(struct text *out)
{
    struct arena arena = {0};
    struct yaml_writer *writer = NEW(&arena, struct yaml_writer);
    writer->arena = arena;
    if (!yaml_emitter_initialize(&writer->emitter))
        out_of_memory();
    yaml_emitter_set_output(&writer->emitter, append_output, out);
    yaml_emitter_set_unicode(&writer->emitter, true);
    yaml_emitter_set_width(&writer->emitter, -1);
    yaml_event_t event;
    emit(writer, &event, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING));
    emit(writer, &event, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true));
    return writer;
}

void yaml_writer_close(struct yaml_writer *writer)
{
    yaml_event_t event;
    if (writer->has_root && !writer->open.count)
        emit(writer, &event, yaml_document_end_event_initialize(&event, true));
    yaml_emitter_delete(&writer->emitter);
    struct arena arena = writer->arena;
    arena_free(&arena);
}

static bool is_in_flow(const struct yaml_writer *writer)
{
    return writer->open.count && writer->open.items[writer->open.count - 1].is_flow;
}

static bool open_collection(struct yaml_writer *writer, bool is_mapping, enum yaml_layout layout)
{
    bool is_flow = layout == LAYOUT_FLOW || is_in_flow(writer);
    LIST_ADD(&writer->arena, &writer->open, (struct yaml_collection){is_mapping, is_flow});
    return is_flow;
}

void yaml_writer_mapping(struct yaml_writer *writer, enum yaml_layout layout)
{
    yaml_mapping_style_t style =
        open_collection(writer, true, layout) ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE;
    yaml_event_t event;
    emit_value(writer, &event,
               yaml_mapping_start_event_initialize(&event, writer->anchor, NULL, true, style));
}

void yaml_writer_list(struct yaml_writer *writer, enum yaml_layout layout)
{
    yaml_sequence_style_t style = open_collection(writer, false, layout)
                                      ? YAML_FLOW_SEQUENCE_STYLE
                                      : YAML_BLOCK_SEQUENCE_STYLE;
    yaml_event_t event;
    emit_value(writer, &event,
               yaml_sequence_start_event_initialize(&event, writer->anchor, NULL, true, style));
}

void yaml_writer_end(struct yaml_writer *writer)
{
    assert(writer->open.count);
    yaml_event_t event;
    emit(writer, &event,
         writer->open.items[--writer->open.count].is_mapping
             ? yaml_mapping_end_event_initialize(&event)
             : yaml_sequence_end_event_initialize(&event));
}

// Odd spaces, invisible marks and direction overrides, which libyaml takes for printable.
static bool is_hard_to_see(uint32_t code)
{
    return code == 0xa0 || (code >= 0x2000 && code < 0x2070);
}

// Returns `text` as valid UTF-8. libyaml escapes either all that is not ASCII or none of it, so
// the first character that is hard to see turns escaping on for the rest of the document.
static const char *prepare_text(struct yaml_writer *writer, const char *text)
{
    struct text mended = {.arena = &writer->arena};
    for (const char *at = text; *at; at++) {
        if ((unsigned char)*at < 0x80)
            continue;
        struct utf8_character character = utf8_first(at);
        if (is_hard_to_see(character.code))
            yaml_emitter_set_unicode(&writer->emitter, false);
        if (character.code == UTF8_INVALID) {
            text_add(&mended, text, (size_t)(at - text));
            text_add_string(&mended, "\xef\xbf\xbd");
            text = at + 1;
        }
        at += character.length - 1;
    }
    if (!mended.length)
        return text;
    text_add_string(&mended, text);
    return mended.bytes;
}

static void emit_scalar(struct yaml_writer *writer, const char *text, yaml_scalar_style_t style)
{
    text = prepare_text(writer, text);
    yaml_event_t event;
    // Rocky 8's libyaml 0.1.7 does not declare the text const, though it only copies it.
    emit_value(writer, &event,
               yaml_scalar_event_initialize(&event, writer->anchor, NULL, (yaml_char_t *)text,
                                            (int)strlen(text), true, true, style));
}

// libyaml quotes only for syntax's sake. It does not know that a reader takes `on` for a boolean
// and `2027-01-02` for a date. All such values are one of these words, or begin with no letter.
bool yaml_is_plain(const char *text, const char *punctuation)
{
    static const char *const words[] = {"null", "true", "false", "yes", "no",
                                        "on",   "off",  "y",     "n"};
    if (!isalpha((unsigned char)text[0]))
        return false;
    const char *end = text;
    for (; *end; end++)
        if (!isalnum((unsigned char)*end) && !strchr(punctuation, *end))
            return false;
    for (size_t i = 0; (size_t)(end - text) <= strlen("false") && i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return false;
    return end[-1] != ' ';
}

void yaml_writer_text(struct yaml_writer *writer, const char *text)
{
    if (text && !yaml_is_plain(text, PLAIN_PUNCTUATION))
        yaml_writer_quoted(writer, text);
    else
        yaml_writer_plain(writer, text ? text : "null");
}

void yaml_writer_quoted(struct yaml_writer *writer, const char *text)
{
    emit_scalar(writer, text, YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

void yaml_writer_plain(struct yaml_writer *writer, const char *text)
{
    // Nothing at all means null, but within brackets libyaml would quote it and so make it text.
    emit_scalar(writer, !*text && is_in_flow(writer) ? "null" : text, YAML_PLAIN_SCALAR_STYLE);
}

void yaml_writer_number(struct yaml_writer *writer, uint64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%ju", (uintmax_t)number);
    yaml_writer_plain(writer, digits);
}

void yaml_writer_anchor(struct yaml_writer *writer, const char *name)
{
    writer->anchor = (yaml_char_t *)text_copy(&writer->arena, name, strlen(name));
}

void yaml_writer_alias(struct yaml_writer *writer, const char *name)
{
    yaml_event_t event;
    emit_value(writer, &event, yaml_alias_event_initialize(&event, (yaml_char_t *)name));
}

static bool needs_no_escape(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

// The emitter spends over 100 instructions on a byte, so it gets only text that has more than
// printable ASCII and line breaks.
void yaml_add_quoted(struct text *out, const char *text)
{
    size_t start = out->length;
    text_add(out, "\"", 1);
    for (const char *rest = text, *at = text;; rest = ++at) {
        while (needs_no_escape(*at))
            at++;
        text_add(out, rest, (size_t)(at - rest));
        if (!*at) {
            text_add(out, "\"", 1);
            return;
        }
        if (*at != '\n' && *at != '"' && *at != '\\')
            break;
        text_add(out, (char[]){'\\', *at == '\n' ? 'n' : *at}, 2);
    }
    out->length = start;
    struct yaml_writer *writer = yaml_writer_open(out);
    yaml_writer_quoted(writer, text);
    yaml_writer_close(writer);
    out->bytes[--out->length] = '\0'; // the document's final line break
}

const char *yaml_scalar(struct arena *arena, const char *text)
{
    if (!text || yaml_is_plain(text, PLAIN_PUNCTUATION))
        return text ? text : "null";
    struct text quoted = {.arena = arena};
    yaml_add_quoted(&quoted, text);
    return quoted.bytes;
}

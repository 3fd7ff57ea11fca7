#include "config/import/records.h"

#include <string.h>

#include "config/source.h"
#include "config/yaml.h"
#include "config/yaml_syntax.h"

struct record_reader {
    const struct source *source;
    const char *list_key;
    record_handler *handle;
    void *context;
    struct error *error;
};

const char *record_text(struct arena *arena, const json_t *value)
{
    if (json_is_string(value))
        return text_copy(arena, json_string_value(value), json_string_length(value));
    if (json_is_number(value))
        return text_format(arena, "%.17g", json_number_value(value));
    return json_is_boolean(value) ? json_is_true(value) ? "true" : "false" : NULL;
}

// Takes the record, which is NULL if reading it failed.
static bool handle_record(const struct record_reader *reader, json_t *record, uint32_t line)
{
    struct place place = {reader->source, line, 1, 0};
    bool handled = record && reader->handle(reader->context, record, place, reader->error);
    json_decref(record);
    return handled;
}

static bool fail_size(const struct record_reader *reader, struct place place)
{
    return error_at(reader->error, place, "this entry is larger than the limit of 4 MiB");
}

// JSON: Jansson reads each value, and this steps over the brackets and commas around the list.

struct json_cursor {
    const struct record_reader *reader;
    size_t offset;
    size_t counted; // the offset that `line` is for
    uint32_t line;
};

static char json_peek(struct json_cursor *cursor)
{
    const char *text = cursor->reader->source->text;
    cursor->offset += strspn(text + cursor->offset, " \t\n");
    return text[cursor->offset];
}

static bool json_take(struct json_cursor *cursor, char wanted)
{
    bool found = json_peek(cursor) == wanted;
    cursor->offset += found;
    return found;
}

static uint32_t json_line(struct json_cursor *cursor)
{
    const char *text = cursor->reader->source->text, *end;
    json_peek(cursor);
    while ((end = memchr(text + cursor->counted, '\n', cursor->offset - cursor->counted))) {
        cursor->counted = (size_t)(end + 1 - text);
        cursor->line++;
    }
    cursor->counted = cursor->offset;
    return cursor->line;
}

static bool fail_json(const struct json_cursor *cursor, size_t offset, const char *problem)
{
    const struct source *source = cursor->reader->source;
    struct error *error = cursor->reader->error;
    if (offset < source->size)
        return error_at(error, source_place(source, offset, 0), "this is not JSON: %s", problem);
    return error_at(error, source_place(source, source->size - 1, 0), "the JSON is cut off");
}

static bool json_expect(struct json_cursor *cursor, char wanted, const char *problem)
{
    return json_take(cursor, wanted) || fail_json(cursor, cursor->offset, problem);
}

static json_t *json_next_value(struct json_cursor *cursor)
{
    const struct source *source = cursor->reader->source;
    json_peek(cursor);
    size_t size = MIN(source->size - cursor->offset, MAX_RECORD_SIZE);
    json_error_t fault;
    json_t *value = json_loadb(source->text + cursor->offset, size,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL |
                                   JSON_REJECT_DUPLICATES,
                               &fault);
    size_t read = (size_t)MAX(fault.position, 0);
    if (value)
        cursor->offset += read;
    else if (read == MAX_RECORD_SIZE)
        fail_size(cursor->reader, source_place(source, cursor->offset, 0));
    else
        fail_json(cursor, cursor->offset + read - (read && read < size), fault.text);
    return value;
}

static bool json_read_list(struct json_cursor *cursor)
{
    if (json_take(cursor, ']'))
        return true;
    do {
        uint32_t line = json_line(cursor);
        if (!handle_record(cursor->reader, json_next_value(cursor), line))
            return false;
    } while (json_take(cursor, ','));
    return json_expect(cursor, ']', "',' or ']' expected");
}

// Reads a key and its value into `rest`, unless the value is the list.
static bool json_read_member(struct json_cursor *cursor, json_t *rest, bool *listed)
{
    if (json_peek(cursor) != '"')
        return fail_json(cursor, cursor->offset, "a key in quotes expected");
    json_t *key = json_next_value(cursor), *value;
    bool read = key && json_expect(cursor, ':', "':' expected");
    if (read && !strcmp(json_string_value(key), cursor->reader->list_key) && json_take(cursor, '['))
        read = *listed = json_read_list(cursor);
    else if (read && (read = (value = json_next_value(cursor))))
        json_object_set_new(rest, json_string_value(key), value);
    json_decref(key);
    return read;
}

static bool json_read_document(struct json_cursor *cursor)
{
    uint32_t line = json_line(cursor);
    if (json_take(cursor, '['))
        return json_read_list(cursor);
    if (!json_expect(cursor, '{', "'{' or '[' expected"))
        return false;
    json_t *rest = json_object();
    size_t start = cursor->offset;
    bool listed = false, read = true;
    for (bool more = json_peek(cursor) != '}'; read && more; more = json_take(cursor, ',')) {
        bool was_listed = listed;
        read = json_read_member(cursor, rest, &listed);
        start = listed == was_listed ? start : cursor->offset;
        if (read && cursor->offset - start > MAX_RECORD_SIZE)
            read = fail_size(cursor->reader, source_place(cursor->reader->source, start, 0));
    }
    read = read && json_expect(cursor, '}', "',' or '}' expected");
    if (read && !listed)
        return handle_record(cursor->reader, rest, line);
    json_decref(rest);
    return read;
}

// YAML: libyaml's events become the values that Jansson would give.

struct yaml_cursor {
    const struct record_reader *reader;
    yaml_parser_t parser;
    yaml_event_t event;
    size_t record_start; // in characters
};

static struct place event_place(const struct yaml_cursor *cursor)
{
    return yaml_place(cursor->reader->source, cursor->event.start_mark, cursor->event.end_mark);
}

static bool fail_yaml(const struct yaml_cursor *cursor, const char *problem)
{
    return error_at(cursor->reader->error, event_place(cursor), "%s", problem);
}

static bool yaml_advance(struct yaml_cursor *cursor)
{
    yaml_event_delete(&cursor->event);
    return yaml_parser_parse(&cursor->parser, &cursor->event) ||
           yaml_syntax_error(&cursor->parser, cursor->reader->source, cursor->reader->error);
}

static json_t *yaml_value(struct yaml_cursor *cursor, uint32_t depth);
static bool yaml_read_list(struct yaml_cursor *cursor);

// Reads the key that is the current event, and its value. With `listed`, that may be the list.
static bool yaml_read_member(struct yaml_cursor *cursor, json_t *mapping, uint32_t depth,
                             bool *listed)
{
    if (cursor->event.type != YAML_SCALAR_EVENT)
        return fail_yaml(cursor, "a key must be text");
    if (json_object_get(mapping, (const char *)cursor->event.data.scalar.value))
        return fail_yaml(cursor, "this key is repeated");
    yaml_event_t key_event = cursor->event;
    const char *key = (const char *)key_event.data.scalar.value;
    cursor->event = (yaml_event_t){0};
    json_t *value;
    bool read = yaml_advance(cursor);
    if (read && listed && cursor->event.type == YAML_SEQUENCE_START_EVENT &&
        !strcmp(key, cursor->reader->list_key))
        read = *listed = yaml_read_list(cursor);
    else if (read && (read = (value = yaml_value(cursor, depth + 1))))
        json_object_set_new_nocheck(mapping, key, value);
    yaml_event_delete(&key_event);
    return read;
}

static json_t *yaml_collection(struct yaml_cursor *cursor, uint32_t depth, bool *listed)
{
    bool is_list = cursor->event.type == YAML_SEQUENCE_START_EVENT, read;
    json_t *collection = is_list ? json_array() : json_object();
    yaml_event_type_t end = is_list ? YAML_SEQUENCE_END_EVENT : YAML_MAPPING_END_EVENT;
    while ((read = yaml_advance(cursor)) && cursor->event.type != end) {
        read = is_list ? json_array_append_new(collection, yaml_value(cursor, depth + 1)) == 0
                       : yaml_read_member(cursor, collection, depth, listed);
        if (!read)
            break;
    }
    if (read)
        return collection;
    json_decref(collection);
    return NULL;
}

// The value that starts at the current event; NULL after an error.
static json_t *yaml_value(struct yaml_cursor *cursor, uint32_t depth)
{
    const yaml_event_t *event = &cursor->event;
    if (event->end_mark.index - cursor->record_start > MAX_RECORD_SIZE)
        fail_size(cursor->reader, event_place(cursor));
    else if (depth > YAML_MAX_DEPTH)
        fail_yaml(cursor, "this is nested more than 64 deep");
    else if (event->type == YAML_ALIAS_EVENT)
        fail_yaml(cursor, "aliases are not read here, since kubectl and scontrol print none");
    else if (event->type == YAML_SCALAR_EVENT)
        return json_string_nocheck((const char *)event->data.scalar.value);
    else
        return yaml_collection(cursor, depth, NULL);
    return NULL;
}

static bool yaml_read_list(struct yaml_cursor *cursor)
{
    while (yaml_advance(cursor)) {
        cursor->record_start = cursor->event.start_mark.index;
        if (cursor->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        uint32_t line = (uint32_t)cursor->event.start_mark.line + 1;
        if (!handle_record(cursor->reader, yaml_value(cursor, 1), line))
            break;
    }
    return false;
}

static bool yaml_read_document(struct yaml_cursor *cursor)
{
    if (!yaml_advance(cursor))
        return false;
    const yaml_event_t *event = &cursor->event;
    uint32_t line = (uint32_t)event->start_mark.line + 1;
    cursor->record_start = event->start_mark.index;
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return yaml_read_list(cursor);
    if (event->type != YAML_MAPPING_START_EVENT)
        return (event->type == YAML_SCALAR_EVENT && !event->data.scalar.length) ||
               handle_record(cursor->reader, yaml_value(cursor, 0), line);
    bool listed = false;
    json_t *rest = yaml_collection(cursor, 0, &listed);
    if (!rest || !listed)
        return handle_record(cursor->reader, rest, line);
    json_decref(rest);
    return true;
}

static bool read_yaml(const struct record_reader *reader)
{
    // libyaml takes time quadratic in the number of directives.
    const struct source *source = reader->source;
    const char *directive = strstr(source->text, "\n%TAG");
    if (directive)
        return error_at(reader->error,
                        source_place(source, (size_t)(directive + 1 - source->text), 4),
                        "%%TAG is not read here, since kubectl and scontrol print none");

    struct yaml_cursor cursor = {.reader = reader};
    if (!yaml_parser_initialize(&cursor.parser))
        out_of_memory();
    yaml_parser_set_input_string(&cursor.parser, (const unsigned char *)source->text, source->size);
    bool read;
    while ((read = yaml_advance(&cursor)) && cursor.event.type != YAML_STREAM_END_EVENT)
        if (cursor.event.type == YAML_DOCUMENT_START_EVENT && !(read = yaml_read_document(&cursor)))
            break;
    yaml_event_delete(&cursor.event);
    yaml_parser_delete(&cursor.parser);
    return read;
}

bool records_read(const struct source *source, const char *list_key, record_handler *handle,
                  void *context, struct error *error)
{
    struct record_reader reader = {source, list_key, handle, context, error};
    struct json_cursor cursor = {.reader = &reader, .line = 1};
    if (json_peek(&cursor) != '{' && json_peek(&cursor) != '[')
        return read_yaml(&reader);
    while (json_peek(&cursor))
        if (!json_read_document(&cursor))
            return false;
    return true;
}

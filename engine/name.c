#include "engine/name.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

// The parser is compiled twice, strict and lenient, each into one function that calls nothing.
#define INLINE static inline __attribute__((always_inline))

enum name_field { FIELD_JOB = 1, FIELD_REPLICA = 2, FIELD_TASK = 4, FIELD_DEVICE = 8 };
enum name_fault {
    FAULT_NONE,
    FAULT_FIELD,
    FAULT_REPEATED,
    FAULT_WORD,
    FAULT_NUMBER,
    FAULT_TOO_LARGE
};

static const struct name_word gpu_type = {"GPU", 3}, cpu_type = {"CPU", 3};

// `*end` is readable, and is no letter, digit or `_`.
struct name_parser {
    const char *at, *end;
    bool lenient;
};

INLINE bool is_letter(char c)
{
    return (unsigned char)((c | 0x20) - 'a') < 26;
}

INLINE bool is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

INLINE bool take(struct name_parser *parser, const char *word)
{
    size_t length = strlen(word);
    if ((size_t)(parser->end - parser->at) < length ||
        (parser->lenient ? strncasecmp(parser->at, word, length)
                         : memcmp(parser->at, word, length)) != 0)
        return false;
    parser->at += length;
    return true;
}

INLINE enum name_fault take_word(struct name_parser *parser, struct name_word *word)
{
    const char *at = parser->at;
    if (!is_letter(*at))
        return take(parser, "*") ? FAULT_NONE : FAULT_WORD;
    while (is_letter(*at) || is_digit(*at) || *at == '_')
        at++;
    *word = (struct name_word){parser->at, (uint32_t)(at - parser->at)};
    parser->at = at;
    return FAULT_NONE;
}

INLINE enum name_fault take_number(struct name_parser *parser, int32_t *number)
{
    if (!is_digit(*parser->at))
        return take(parser, "*") ? FAULT_NONE : FAULT_NUMBER;
    int64_t value = 0;
    for (; is_digit(*parser->at); parser->at++)
        if ((value = 10 * value + (*parser->at - '0')) > INT32_MAX)
            return FAULT_TOO_LARGE;
    *number = (int32_t)value;
    return FAULT_NONE;
}

static bool word_is_any_case(struct name_word word, const char *text)
{
    return word.length == strlen(text) && strncasecmp(word.start, text, word.length) == 0;
}

// Whether the type is a spelling of GPU or CPU, which it then becomes.
static bool respell_usual_type(struct name_word *type)
{
    bool gpu = word_is_any_case(*type, "gpu") || word_is_any_case(*type, "cuda");
    if (!gpu && !word_is_any_case(*type, "cpu"))
        return false;
    *type = gpu ? gpu_type : cpu_type;
    return true;
}

// TYPE or TYPE:ID.
INLINE enum name_fault take_device(struct name_parser *parser, struct device_name *name)
{
    enum name_fault fault = take_word(parser, &name->type);
    if (parser->lenient)
        respell_usual_type(&name->type);
    return !fault && take(parser, ":") ? take_number(parser, &name->id) : fault;
}

// A device without "device:", which only the usual types may be.
INLINE enum name_fault take_short_device(struct name_parser *parser, struct device_name *name)
{
    if (parser->lenient) {
        enum name_fault fault = take_device(parser, name);
        return respell_usual_type(&name->type) ? fault : FAULT_FIELD;
    }
    if (take(parser, "cpu:") || take(parser, "CPU:"))
        name->type = cpu_type;
    else if (take(parser, "gpu:") || take(parser, "GPU:"))
        name->type = gpu_type;
    else
        return FAULT_FIELD;
    return take_number(parser, &name->id);
}

INLINE enum name_fault take_field(struct name_parser *parser, struct device_name *name,
                                  enum name_field *field)
{
    *field = FIELD_JOB;
    if (take(parser, "job:"))
        return take_word(parser, &name->job);
    *field = FIELD_REPLICA;
    if (take(parser, "replica:"))
        return take_number(parser, &name->replica);
    *field = FIELD_TASK;
    if (take(parser, "task:"))
        return take_number(parser, &name->task);
    *field = FIELD_DEVICE;
    return take(parser, "device:") ? take_device(parser, name) : take_short_device(parser, name);
}

// On a fault, the parser is left at the start of the field that has it.
INLINE enum name_fault parse(struct name_parser *parser, struct device_name *name)
{
    *name = DEVICE_NAME_ANY;
    if (parser->end - parser->at == 1 && *parser->at == '/')
        return FAULT_NONE;
    for (unsigned seen = 0; parser->at < parser->end;) {
        const char *start = parser->at;
        enum name_field field = FIELD_DEVICE;
        enum name_fault fault = FAULT_FIELD;
        if (take(parser, "/"))
            fault = take_field(parser, name, &field);
        else if (parser->lenient)
            fault = take_short_device(parser, name);
        if (!fault && parser->at < parser->end && *parser->at != '/')
            fault = field == FIELD_JOB ? FAULT_WORD : FAULT_NUMBER;
        if (!fault && (seen & field))
            fault = FAULT_REPEATED;
        if (fault) {
            parser->at = start;
            return fault;
        }
        seen |= field;
    }
    return FAULT_NONE;
}

bool device_name_parse(const char *text, struct device_name *name)
{
    struct name_parser parser = {text, text + strlen(text), .lenient = false};
    struct device_name parsed;
    if (parse(&parser, &parsed))
        return false;
    *name = parsed;
    return true;
}

static bool explain(enum name_fault fault, const char *text, const char *field, struct place place,
                    struct error *error)
{
    int length = 1 + (int)strcspn(field + 1, "/");
    error_at(error, place, "\"%s\" is not a device name", text);
    if (fault == FAULT_FIELD && *field == '/' && length == 1) {
        error_note(error, "it has a slash with no field after it");
        return error_help(error, "remove the slash");
    }
    if (fault == FAULT_REPEATED) {
        error_note(error, "\"%.*s\" repeats a field", length, field);
        return error_help(error, "give the job, replica, task and device once each at most");
    }
    if (fault == FAULT_TOO_LARGE) {
        error_note(error, "the number in \"%.*s\" is too large", length, field);
        return error_help(error, "the limit is %d", INT32_MAX);
    }
    error_note(error, "\"%.*s\" %s", length, field,
               fault == FAULT_WORD     ? "needs * or a letter followed by letters, digits or _"
               : fault == FAULT_NUMBER ? "must end in a colon and then * or a number from 0"
                                       : "is not a field");
    return error_help(error, "write gpu, cpu, gpu:0, or any fields of "
                             "/job:worker/replica:0/task:0/device:GPU:0");
}

bool device_name_parse_typed(const char *text, struct place place, struct device_name *name,
                             struct error *error)
{
    if (device_name_parse(text, name)) {
        respell_usual_type(&name->type);
        return true;
    }
    struct name_parser parser = {text, text + strlen(text), .lenient = true};
    while (isspace((unsigned char)*parser.at))
        parser.at++;
    while (parser.end > parser.at && isspace((unsigned char)parser.end[-1]))
        parser.end--;
    struct device_name parsed;
    enum name_fault fault = parse(&parser, &parsed);
    if (fault)
        return explain(fault, text, parser.at, place, error);
    *name = parsed;
    return true;
}

bool device_name_split(const struct device_name *name, struct device_name *task,
                       struct device_name *local)
{
    *task = (struct device_name){name->job, {0}, name->replica, name->task, NAME_ANY};
    *local = (struct device_name){{0}, name->type, NAME_ANY, NAME_ANY, name->id};
    return name->type.length && name->id != NAME_ANY;
}

const char *device_name_local_text(struct arena *arena, const struct device_name *name)
{
    struct name_word type = name->type.length ? name->type : (struct name_word){"*", 1};
    if (name->id == NAME_ANY)
        return text_format(arena, "%.*s:*", (int)type.length, type.start);
    return text_format(arena, "%.*s:%d", (int)type.length, type.start, name->id);
}

const char *device_name_text(struct arena *arena, const struct device_name *name)
{
    struct text text = {.arena = arena};
    if (name->job.length)
        text_add_format(&text, "/job:%.*s", (int)name->job.length, name->job.start);
    if (name->replica != NAME_ANY)
        text_add_format(&text, "/replica:%d", name->replica);
    if (name->task != NAME_ANY)
        text_add_format(&text, "/task:%d", name->task);
    if (name->type.length || name->id != NAME_ANY)
        text_add_format(&text, "/device:%s", device_name_local_text(arena, name));
    return text.length ? text.bytes : "/";
}

bool name_word_is_valid(const char *text)
{
    struct name_parser parser = {text, text + strlen(text), .lenient = false};
    struct name_word word = {0};
    return !take_word(&parser, &word) && word.length && parser.at == parser.end;
}

static bool same_word(struct name_word a, struct name_word b)
{
    return a.length == b.length && (!a.length || memcmp(a.start, b.start, a.length) == 0);
}

bool name_word_is(struct name_word word, const char *text)
{
    return same_word(word, (struct name_word){text, (uint32_t)strlen(text)});
}

bool device_name_is_specification(const struct device_name *pattern, const struct device_name *name)
{
    return (pattern->replica == NAME_ANY || pattern->replica == name->replica) &&
           (pattern->task == NAME_ANY || pattern->task == name->task) &&
           (pattern->id == NAME_ANY || pattern->id == name->id) &&
           (!pattern->job.length || same_word(pattern->job, name->job)) &&
           (!pattern->type.length || same_word(pattern->type, name->type));
}

static bool merge_word(struct name_word *word, struct name_word other)
{
    if (!word->length)
        *word = other;
    return !other.length || same_word(*word, other);
}

static bool merge_number(int32_t *number, int32_t other)
{
    if (*number == NAME_ANY)
        *number = other;
    return other == NAME_ANY || *number == other;
}

enum name_conflict name_merge_add(struct name_merge *merge, const struct device_name *name,
                                  bool soft)
{
    struct name_merge next = *merge;
    if (!merge_word(&next.name.job, name->job))
        return NAME_JOBS;
    if (!merge_number(&next.name.replica, name->replica))
        return NAME_REPLICAS;
    if (!merge_number(&next.name.task, name->task))
        return NAME_TASKS;
    if (!next.dropped_type && !merge_word(&next.name.type, name->type)) {
        if (!soft)
            return NAME_TYPES;
        next.dropped_type = next.dropped_id = true;
        next.name.type = (struct name_word){0};
    }
    if (!next.dropped_id && !merge_number(&next.name.id, name->id)) {
        if (!soft)
            return NAME_IDS;
        next.dropped_id = true;
    }
    if (next.dropped_id)
        next.name.id = NAME_ANY;
    *merge = next;
    return NAME_NO_CONFLICT;
}

const char *name_conflict_text(enum name_conflict conflict)
{
    static const char *const texts[] = {
        [NAME_NO_CONFLICT] = "no conflict",        [NAME_JOBS] = "incompatible jobs",
        [NAME_REPLICAS] = "incompatible replicas", [NAME_TASKS] = "incompatible tasks",
        [NAME_TYPES] = "incompatible types",       [NAME_IDS] = "incompatible ids",
    };
    return texts[conflict];
}

#include "config/yaml.h"

#include <string.h>

#include "base/map.h"
#include "config/source.h"
#include "config/yaml_syntax.h"

// Up to this many keys, comparing them all is quicker than hashing.
enum { FEW_KEYS = 12 };

// The size of the tree with its aliases followed. 32 bits hold twice each limit, so sums cannot
// wrap.
struct expanded_size {
    uint32_t nodes, bytes;
};

struct yaml_anchor {
    const struct yaml_node *node;
    struct expanded_size expanded;
    uint32_t height;
};

struct yaml_documents {
    LIST_FIELDS(const struct yaml_node *);
};

struct yaml_reader {
    struct arena *arena, *texts, scratch;
    const struct source *source;
    yaml_parser_t parser;
    yaml_event_t event;
    LIST(const struct yaml_node *) open; // the children of the collections being read
    LIST(struct yaml_anchor) anchors;
    struct map anchor_names;
    uint32_t nodes, depth, deepest;
    struct expanded_size expanded;
    struct error *error;
};

// A mapping under construction.
struct pair_set {
    LIST(struct yaml_pair) pairs;
    struct map keys; // used once there are more than a few
    struct arena scratch;
};

static bool advance(struct yaml_reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ||
           yaml_syntax_error(&reader->parser, reader->source, reader->error);
}

static struct place event_place(const struct yaml_reader *reader)
{
    return yaml_place(reader->source, reader->event.start_mark, reader->event.end_mark);
}

static bool past_limit(const struct yaml_reader *reader, const char *what, const char *help)
{
    error_at(reader->error, event_place(reader), "the file is past the limit of %s", what);
    return error_help(reader->error, "%s", help);
}

// Counts one node as written, which stands for `expanded` and reaches `height` levels further down.
static bool count_node(struct yaml_reader *reader, struct expanded_size expanded, uint32_t height)
{
    reader->expanded.nodes += expanded.nodes;
    reader->expanded.bytes += expanded.bytes;
    reader->deepest = MAX(reader->deepest, reader->depth + height);
    if (reader->depth + height > YAML_MAX_DEPTH)
        return past_limit(reader, "64 levels of nesting", "look for brackets that never close");
    if (++reader->nodes > YAML_MAX_NODES)
        return past_limit(reader, "2 million YAML nodes",
                          "write what repeats once, with ranges, defaults or anchors");
    if (reader->expanded.nodes > YAML_MAX_EXPANDED_NODES)
        return past_limit(reader, "16 million YAML nodes after aliases", "use fewer aliases");
    if (reader->expanded.bytes > YAML_MAX_EXPANDED_BYTES)
        return past_limit(reader, "256 MiB of text after aliases", "use fewer aliases");
    return true;
}

static bool check_tag(const struct yaml_reader *reader, const yaml_char_t *tag)
{
    static const char *const plain_tags[] = {
        "!",           YAML_STR_TAG,  YAML_INT_TAG, YAML_FLOAT_TAG,
        YAML_BOOL_TAG, YAML_NULL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG};
    for (size_t i = 0; i < COUNT_OF(plain_tags); i++)
        if (!tag || strcmp((const char *)tag, plain_tags[i]) == 0)
            return true;
    error_at(reader->error, event_place(reader), "the YAML tag \"%.60s\" is not supported", tag);
    return error_help(reader->error, "remove it; if the value begins with !, quote it");
}

static bool is_null_word(const char *text)
{
    return !*text || !strcmp(text, "~") || !strcmp(text, "null") || !strcmp(text, "Null") ||
           !strcmp(text, "NULL");
}

static bool read_scalar(struct yaml_reader *reader, struct yaml_node *node)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    const yaml_char_t *tag = reader->event.data.scalar.tag;
    size_t length = reader->event.data.scalar.length;
    if (!count_node(reader, (struct expanded_size){1, (uint32_t)length}, 0) ||
        !check_tag(reader, tag))
        return false;
    node->plain = !tag && reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (!node->plain && memchr(text, '\0', length)) {
        error_at(reader->error, node->place, "a value may not have a NUL in it");
        return error_help(reader->error, "remove the \\0");
    }
    bool null = node->plain ? length <= 4 && is_null_word(text)
                            : text_equal((const char *)tag, YAML_NULL_TAG);
    node->kind = null ? NODE_NULL : NODE_SCALAR;
    node->text = text_copy(reader->texts, text, length);
    node->count = (uint32_t)length;
    return true;
}

// Adds the pair unless its key is there already. Returns the index of that key's pair.
static size_t add_pair(struct yaml_reader *reader, struct pair_set *set, struct yaml_pair pair)
{
    size_t at = 0, count = set->pairs.count;
    if (count <= FEW_KEYS) {
        while (at < count && (set->pairs.items[at].key->count != pair.key->count ||
                              strcmp(set->pairs.items[at].key->text, pair.key->text) != 0))
            at++;
    } else {
        for (size_t i = set->keys.count; i < count; i++) {
            const struct yaml_node *key = set->pairs.items[i].key;
            map_add(&set->scratch, &set->keys, key->text, key->count, (uint32_t)i);
        }
        at = map_add(&set->scratch, &set->keys, pair.key->text, pair.key->count, (uint32_t)count);
    }
    if (at == count)
        LIST_ADD(reader->arena, &set->pairs, pair);
    return at;
}

static bool repeated_key(const struct yaml_node *key, const struct yaml_node *first,
                         struct error *error)
{
    error_at(error, key->place, "the key \"%.60s\" is repeated", key->text);
    error_other(error, first->place, "it is first given here");
    if (strcmp(key->text, "<<") == 0)
        return error_help(error, "merge several mappings with one key: `<<: [*a, *b]`");
    return error_help(error, "remove one; if it begins a new list item, put \"- \" before it");
}

// Of several mappings, the earlier wins.
static bool merge_into(struct yaml_reader *reader, struct pair_set *set,
                       const struct yaml_node *value)
{
    bool several = value->kind == NODE_LIST;
    for (uint32_t i = 0; i < (several ? value->count : 1); i++) {
        const struct yaml_node *mapping = several ? value->items[i] : value;
        if (!yaml_expect(mapping, NODE_MAPPING, "what `<<` merges", reader->error))
            return error_help(reader->error, "write `<<: *name`, where `&name` marks a mapping");
        for (uint32_t k = 0; k < mapping->count; k++)
            add_pair(reader, set, mapping->pairs[k]);
    }
    return true;
}

static bool collect_pairs(struct yaml_reader *reader, struct pair_set *set, size_t first)
{
    struct yaml_pair merge = {0};
    for (size_t i = first; i < reader->open.count; i += 2) {
        struct yaml_pair pair = {reader->open.items[i], reader->open.items[i + 1]};
        if (pair.key->kind == NODE_LIST || pair.key->kind == NODE_MAPPING) {
            error_at(reader->error, pair.key->place, "a key must be text");
            return error_help(reader->error,
                              "if this is a template's {{ placeholder }}, fill it in or quote it");
        }
        if (pair.key->plain && strcmp(pair.key->text, "<<") == 0) {
            if (merge.key)
                return repeated_key(pair.key, merge.key, reader->error);
            merge = pair;
            continue;
        }
        size_t count = set->pairs.count, at = add_pair(reader, set, pair);
        if (at < count)
            return repeated_key(pair.key, set->pairs.items[at].key, reader->error);
    }
    return !merge.key || merge_into(reader, set, merge.value);
}

static bool close_mapping(struct yaml_reader *reader, struct yaml_node *node, size_t first)
{
    struct pair_set set = {.pairs.capacity = (reader->open.count - first) / 2};
    set.pairs.items = NEW_ARRAY(reader->arena, struct yaml_pair, set.pairs.capacity);
    bool collected = collect_pairs(reader, &set, first);
    arena_free(&set.scratch);
    node->pairs = set.pairs.items;
    node->count = (uint32_t)set.pairs.count;
    return collected;
}

static const struct yaml_node *read_node(struct yaml_reader *reader);

static bool read_collection(struct yaml_reader *reader, struct yaml_node *node)
{
    const yaml_event_t *event = &reader->event;
    bool list = event->type == YAML_SEQUENCE_START_EVENT;
    node->kind = list ? NODE_LIST : NODE_MAPPING;
    node->plain = list ? event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE
                       : event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
    if (!count_node(reader, (struct expanded_size){.nodes = 1}, 1) ||
        !check_tag(reader, list ? event->data.sequence_start.tag : event->data.mapping_start.tag))
        return false;

    yaml_mark_t start = event->start_mark;
    size_t first = reader->open.count;
    reader->depth++;
    for (;;) {
        if (!advance(reader))
            return false;
        if (event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT)
            break;
        const struct yaml_node *child = read_node(reader);
        if (!child)
            return false;
        LIST_ADD(&reader->scratch, &reader->open, child);
    }
    reader->depth--;
    node->place = yaml_place(reader->source, start, event->end_mark);

    if (list) {
        node->count = (uint32_t)(reader->open.count - first);
        if (node->count)
            node->items = COPY_ARRAY(reader->arena, reader->open.items + first, node->count);
    } else if (!close_mapping(reader, node, first)) {
        return false;
    }
    reader->open.count = first;
    return true;
}

static const struct yaml_node *read_alias(struct yaml_reader *reader)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    uint32_t index = map_find(&reader->anchor_names, name, strlen(name));
    if (index == MAP_ABSENT) {
        error_at(reader->error, event_place(reader), "the alias *%.60s has no anchor", name);
        error_help(reader->error,
                   "mark a value that ends before here with &%.60s; if this is text, quote it",
                   name);
        return NULL;
    }
    const struct yaml_anchor *anchor = &reader->anchors.items[index];
    return count_node(reader, anchor->expanded, anchor->height) ? anchor->node : NULL;
}

// An anchor counts from the end of its node, so no node can contain itself.
static void set_anchor(struct yaml_reader *reader, const char *name, struct yaml_anchor anchor)
{
    uint32_t next = (uint32_t)reader->anchors.count;
    uint32_t index = map_add(&reader->scratch, &reader->anchor_names, name, strlen(name), next);
    if (index == next)
        LIST_ADD(&reader->scratch, &reader->anchors, anchor);
    else
        reader->anchors.items[index] = anchor;
}

static const char *copy_anchor_name(struct yaml_reader *reader)
{
    const yaml_event_t *event = &reader->event;
    const yaml_char_t *name = event->type == YAML_SCALAR_EVENT ? event->data.scalar.anchor
                              : event->type == YAML_SEQUENCE_START_EVENT
                                  ? event->data.sequence_start.anchor
                                  : event->data.mapping_start.anchor;
    return name ? text_copy(&reader->scratch, (const char *)name, strlen((const char *)name))
                : NULL;
}

// Reads the node that the current event begins.
static const struct yaml_node *read_node(struct yaml_reader *reader)
{
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader);

    const char *anchor = copy_anchor_name(reader);
    struct expanded_size before = reader->expanded;
    uint32_t deepest_before = reader->deepest;
    reader->deepest = reader->depth;

    struct yaml_node *node = NEW(reader->arena, struct yaml_node);
    node->place = event_place(reader);
    bool scalar = reader->event.type == YAML_SCALAR_EVENT;
    if (!(scalar ? read_scalar(reader, node) : read_collection(reader, node)))
        return NULL;
    if (anchor) {
        struct expanded_size expanded = {reader->expanded.nodes - before.nodes,
                                         reader->expanded.bytes - before.bytes};
        set_anchor(reader, anchor,
                   (struct yaml_anchor){node, expanded, reader->deepest - reader->depth});
    }
    reader->deepest = MAX(reader->deepest, deepest_before);
    return node;
}

static bool read_documents(struct yaml_reader *reader, struct yaml_documents *documents)
{
    while (advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        const struct yaml_node *root = advance(reader) ? read_node(reader) : NULL;
        if (!root)
            return false;
        if (root->kind != NODE_NULL)
            LIST_ADD(reader->arena, documents, root);
    }
    return false;
}

// libyaml takes quadratic time over %TAG lines before it gives any event, so they are found first.
static bool refuse_tag_directives(const struct source *source, struct error *error)
{
    static const char line_break_ends[] = "\n\x85\xa8\xa9"; // LF, NEL, LS and PS
    for (const char *at = source->text; (at = strstr(at, "%TAG")); at++) {
        bool begins_line = at == source->text || strchr(line_break_ends, at[-1]);
        if (begins_line && (at[4] == ' ' || at[4] == '\t')) {
            error_at(error, source_place(source, at - source->text, 4),
                     "%%TAG directives are not supported");
            return error_help(error, "remove the line");
        }
    }
    return true;
}

static bool read_all(struct arena *arena, struct arena *texts, const struct source *source,
                     struct yaml_documents *documents, struct error *error)
{
    if (!refuse_tag_directives(source, error))
        return false;
    struct yaml_reader reader = {.arena = arena, .texts = texts, .source = source, .error = error};
    if (!yaml_parser_initialize(&reader.parser))
        out_of_memory();
    yaml_parser_set_encoding(&reader.parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&reader.parser, (const yaml_char_t *)source->text, source->size);
    struct yaml_documents read = {0};
    bool succeeded = read_documents(&reader, &read);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    arena_free(&reader.scratch);
    if (succeeded)
        *documents = read;
    return succeeded;
}

const struct yaml_node *yaml_read(struct arena *arena, const struct source *source,
                                  struct error *error)
{
    return yaml_read_apart(arena, arena, source, error);
}

const struct yaml_node *yaml_read_apart(struct arena *arena, struct arena *tree,
                                        const struct source *source, struct error *error)
{
    struct yaml_documents documents;
    if (!read_all(tree, arena, source, &documents, error))
        return NULL;
    if (documents.count > 1) {
        error_at(error, documents.items[1]->place, "the file has more than one YAML document");
        error_other(error, documents.items[0]->place, "the first begins here");
        error_help(error, "remove the --- between them, or put each in a file of its own");
        return NULL;
    }
    if (documents.count)
        return documents.items[0];
    struct yaml_node *nothing = NEW(tree, struct yaml_node);
    *nothing = (struct yaml_node){.place.source = source, .text = "", .kind = NODE_NULL};
    return nothing;
}

const struct yaml_node *yaml_get(const struct yaml_node *node, const char *key)
{
    for (uint32_t i = 0; node && node->kind == NODE_MAPPING && i < node->count; i++)
        if (strcmp(node->pairs[i].key->text, key) == 0)
            return node->pairs[i].value;
    return NULL;
}

const char *yaml_text(const struct yaml_node *node)
{
    return node && node->kind == NODE_SCALAR ? node->text : NULL;
}

bool yaml_expect(const struct yaml_node *node, enum node_kind kind, const char *what,
                 struct error *error)
{
    static const struct {
        const char *noun, *help;
    } kinds[] = {
        [NODE_NULL] = {"empty", "remove it"},
        [NODE_SCALAR] = {"a single value",
                         "write one value; if it has [ ] { } or \": \", quote it"},
        [NODE_LIST] = {"a list", "write [a, b], or put \"- \" before each item"},
        [NODE_MAPPING] = {"a mapping", "write `key: value`, with a space after the colon"},
    };
    if (node->kind == kind)
        return true;
    error_at(error, node->place, "%s must be %s, but is %s", what, kinds[kind].noun,
             kinds[node->kind].noun);
    return error_help(error, "%s", kinds[kind].help);
}

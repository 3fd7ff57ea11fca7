#include "config/yaml.h"

#include <string.h>

#include "base/map.h"
#include "config/source.h"
#include "config/yaml_syntax.h"

// Up to this many keys, comparing them all is quicker than hashing.
enum { FEW_KEYS = 12 };

// How much a reader of the tree meets, with aliases followed. Twice each limit fits.
struct weight {
    uint32_t nodes, bytes;
};

struct anchor {
    const struct yaml_node *node;
    struct weight weight;
    uint32_t height;
};

struct builder {
    struct arena *arena, *texts, scratch;
    const struct source *source;
    yaml_parser_t parser;
    yaml_event_t event;
    LIST(const struct yaml_node *) open; // the children of the collections being read
    LIST(struct anchor) anchors;
    struct map anchor_names;
    uint32_t nodes, depth, deepest;
    struct weight weight;
    struct error *error;
};

// A mapping under construction.
struct pair_set {
    LIST(struct yaml_pair) pairs;
    struct map keys; // used once there are more than a few
    struct arena scratch;
};

static bool advance(struct builder *builder)
{
    yaml_event_delete(&builder->event);
    return yaml_parser_parse(&builder->parser, &builder->event) ||
           yaml_syntax_error(&builder->parser, builder->source, builder->error);
}

static struct place event_place(const struct builder *builder)
{
    return yaml_place(builder->source, builder->event.start_mark, builder->event.end_mark);
}

static bool past_limit(const struct builder *builder, const char *what, const char *help)
{
    error_at(builder->error, event_place(builder), "the file is past the limit of %s", what);
    return error_help(builder->error, "%s", help);
}

// Counts one node as written, which stands for `weight` and reaches `height` levels further down.
static bool count_node(struct builder *builder, struct weight weight, uint32_t height)
{
    builder->weight.nodes += weight.nodes;
    builder->weight.bytes += weight.bytes;
    builder->deepest = MAX(builder->deepest, builder->depth + height);
    if (builder->depth + height > YAML_MAX_DEPTH)
        return past_limit(builder, "64 levels of nesting", "look for brackets that never close");
    if (++builder->nodes > YAML_MAX_NODES)
        return past_limit(builder, "2 million YAML nodes",
                          "write what repeats once, with ranges, defaults or anchors");
    if (builder->weight.nodes > YAML_MAX_EXPANDED_NODES)
        return past_limit(builder, "16 million YAML nodes after aliases", "use fewer aliases");
    if (builder->weight.bytes > YAML_MAX_EXPANDED_BYTES)
        return past_limit(builder, "256 MiB of text after aliases", "use fewer aliases");
    return true;
}

static bool check_tag(const struct builder *builder, const yaml_char_t *tag)
{
    static const char *const plain_tags[] = {
        "!",           YAML_STR_TAG,  YAML_INT_TAG, YAML_FLOAT_TAG,
        YAML_BOOL_TAG, YAML_NULL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG};
    for (size_t i = 0; i < COUNT_OF(plain_tags); i++)
        if (!tag || strcmp((const char *)tag, plain_tags[i]) == 0)
            return true;
    error_at(builder->error, event_place(builder), "the YAML tag \"%.60s\" is not supported", tag);
    return error_help(builder->error, "remove it; if the value begins with !, quote it");
}

static bool is_null_word(const char *text)
{
    return !*text || !strcmp(text, "~") || !strcmp(text, "null") || !strcmp(text, "Null") ||
           !strcmp(text, "NULL");
}

static bool read_scalar(struct builder *builder, struct yaml_node *node)
{
    const char *text = (const char *)builder->event.data.scalar.value;
    const yaml_char_t *tag = builder->event.data.scalar.tag;
    size_t length = builder->event.data.scalar.length;
    if (!count_node(builder, (struct weight){1, (uint32_t)length}, 0) || !check_tag(builder, tag))
        return false;
    node->plain = !tag && builder->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (!node->plain && memchr(text, '\0', length)) {
        error_at(builder->error, node->place, "a value may not have a NUL in it");
        return error_help(builder->error, "remove the \\0");
    }
    bool null = node->plain ? length <= 4 && is_null_word(text)
                            : text_equal((const char *)tag, YAML_NULL_TAG);
    node->kind = null ? NODE_NULL : NODE_SCALAR;
    node->text = text_copy(builder->texts, text, length);
    node->count = (uint32_t)length;
    return true;
}

// Adds the pair unless its key is there already. Returns the index of that key's pair.
static size_t add_pair(struct builder *builder, struct pair_set *set, struct yaml_pair pair)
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
        LIST_ADD(builder->arena, &set->pairs, pair);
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
static bool merge_into(struct builder *builder, struct pair_set *set, const struct yaml_node *value)
{
    bool several = value->kind == NODE_LIST;
    for (uint32_t i = 0; i < (several ? value->count : 1); i++) {
        const struct yaml_node *mapping = several ? value->items[i] : value;
        if (!yaml_expect(mapping, NODE_MAPPING, "what `<<` merges", builder->error))
            return error_help(builder->error, "write `<<: *name`, where `&name` marks a mapping");
        for (uint32_t k = 0; k < mapping->count; k++)
            add_pair(builder, set, mapping->pairs[k]);
    }
    return true;
}

static bool collect_pairs(struct builder *builder, struct pair_set *set, size_t first)
{
    struct yaml_pair merge = {0};
    for (size_t i = first; i < builder->open.count; i += 2) {
        struct yaml_pair pair = {builder->open.items[i], builder->open.items[i + 1]};
        if (pair.key->kind == NODE_LIST || pair.key->kind == NODE_MAPPING) {
            error_at(builder->error, pair.key->place, "a key must be text");
            return error_help(builder->error,
                              "if this is a template's {{ placeholder }}, fill it in or quote it");
        }
        if (pair.key->plain && strcmp(pair.key->text, "<<") == 0) {
            if (merge.key)
                return repeated_key(pair.key, merge.key, builder->error);
            merge = pair;
            continue;
        }
        size_t count = set->pairs.count, at = add_pair(builder, set, pair);
        if (at < count)
            return repeated_key(pair.key, set->pairs.items[at].key, builder->error);
    }
    return !merge.key || merge_into(builder, set, merge.value);
}

static bool close_mapping(struct builder *builder, struct yaml_node *node, size_t first)
{
    struct pair_set set = {.pairs.capacity = (builder->open.count - first) / 2};
    set.pairs.items = NEW_ARRAY(builder->arena, struct yaml_pair, set.pairs.capacity);
    bool collected = collect_pairs(builder, &set, first);
    arena_free(&set.scratch);
    node->pairs = set.pairs.items;
    node->count = (uint32_t)set.pairs.count;
    return collected;
}

static const struct yaml_node *read_node(struct builder *builder);

static bool read_collection(struct builder *builder, struct yaml_node *node)
{
    const yaml_event_t *event = &builder->event;
    bool list = event->type == YAML_SEQUENCE_START_EVENT;
    node->kind = list ? NODE_LIST : NODE_MAPPING;
    node->plain = list ? event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE
                       : event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
    if (!count_node(builder, (struct weight){.nodes = 1}, 1) ||
        !check_tag(builder, list ? event->data.sequence_start.tag : event->data.mapping_start.tag))
        return false;

    yaml_mark_t start = event->start_mark;
    size_t first = builder->open.count;
    builder->depth++;
    for (;;) {
        if (!advance(builder))
            return false;
        if (event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT)
            break;
        const struct yaml_node *child = read_node(builder);
        if (!child)
            return false;
        LIST_ADD(&builder->scratch, &builder->open, child);
    }
    builder->depth--;
    node->place = yaml_place(builder->source, start, event->end_mark);

    if (list) {
        node->count = (uint32_t)(builder->open.count - first);
        if (node->count)
            node->items = COPY_ARRAY(builder->arena, builder->open.items + first, node->count);
    } else if (!close_mapping(builder, node, first)) {
        return false;
    }
    builder->open.count = first;
    return true;
}

static const struct yaml_node *read_alias(struct builder *builder)
{
    const char *name = (const char *)builder->event.data.alias.anchor;
    uint32_t index = map_find(&builder->anchor_names, name, strlen(name));
    if (index == MAP_ABSENT) {
        error_at(builder->error, event_place(builder), "the alias *%.60s has no anchor", name);
        error_help(builder->error,
                   "mark a value that ends before here with &%.60s; if this is text, quote it",
                   name);
        return NULL;
    }
    const struct anchor *anchor = &builder->anchors.items[index];
    return count_node(builder, anchor->weight, anchor->height) ? anchor->node : NULL;
}

// An anchor counts from the end of its node, so no node can contain itself.
static void set_anchor(struct builder *builder, const char *name, struct anchor anchor)
{
    uint32_t next = (uint32_t)builder->anchors.count;
    uint32_t index = map_add(&builder->scratch, &builder->anchor_names, name, strlen(name), next);
    if (index == next)
        LIST_ADD(&builder->scratch, &builder->anchors, anchor);
    else
        builder->anchors.items[index] = anchor;
}

static const char *copy_anchor_name(struct builder *builder)
{
    const yaml_event_t *event = &builder->event;
    const yaml_char_t *name = event->type == YAML_SCALAR_EVENT ? event->data.scalar.anchor
                              : event->type == YAML_SEQUENCE_START_EVENT
                                  ? event->data.sequence_start.anchor
                                  : event->data.mapping_start.anchor;
    return name ? text_copy(&builder->scratch, (const char *)name, strlen((const char *)name))
                : NULL;
}

// Reads the node that the current event begins.
static const struct yaml_node *read_node(struct builder *builder)
{
    if (builder->event.type == YAML_ALIAS_EVENT)
        return read_alias(builder);

    const char *anchor = copy_anchor_name(builder);
    struct weight before = builder->weight;
    uint32_t deepest_before = builder->deepest;
    builder->deepest = builder->depth;

    struct yaml_node *node = NEW(builder->arena, struct yaml_node);
    node->place = event_place(builder);
    bool scalar = builder->event.type == YAML_SCALAR_EVENT;
    if (!(scalar ? read_scalar(builder, node) : read_collection(builder, node)))
        return NULL;
    if (anchor) {
        struct weight weight = {builder->weight.nodes - before.nodes,
                                builder->weight.bytes - before.bytes};
        set_anchor(builder, anchor,
                   (struct anchor){node, weight, builder->deepest - builder->depth});
    }
    builder->deepest = MAX(builder->deepest, deepest_before);
    return node;
}

static bool read_documents(struct builder *builder, struct yaml_documents *documents)
{
    while (advance(builder)) {
        if (builder->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (builder->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        const struct yaml_node *root = advance(builder) ? read_node(builder) : NULL;
        if (!root)
            return false;
        if (root->kind != NODE_NULL)
            LIST_ADD(builder->arena, documents, root);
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
    struct builder builder = {.arena = arena, .texts = texts, .source = source, .error = error};
    if (!yaml_parser_initialize(&builder.parser))
        out_of_memory();
    yaml_parser_set_encoding(&builder.parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&builder.parser, (const yaml_char_t *)source->text, source->size);
    struct yaml_documents read = {0};
    bool succeeded = read_documents(&builder, &read);
    yaml_event_delete(&builder.event);
    yaml_parser_delete(&builder.parser);
    arena_free(&builder.scratch);
    if (succeeded)
        *documents = read;
    return succeeded;
}

bool yaml_read_all(struct arena *arena, const struct source *source,
                   struct yaml_documents *documents, struct error *error)
{
    return read_all(arena, arena, source, documents, error);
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

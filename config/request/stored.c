// A request without its secrets. It is written from the tree, not by editing the text, so nothing
// gets in that the request does not use: no comment, no `x-` key, no value that a merge overrode.
#include "config/request.h"

#include <string.h>
#include <yaml.h>

#include "config/field.h"
#include "config/source.h"

enum { LONGEST_REPEATED_SCALAR = 64, NO_ANCHOR = 0, NEEDS_ANCHOR = -1 };

// What a node is to the request. One node can have several roles, through aliases.
enum role { ROLE_TOP, ROLE_JOBS, ROLE_JOB, ROLE_ENV, ROLE_SECRET, ROLE_COMMAND, ROLE_OTHER };

struct use {
    const struct yaml_node *node;
    uintptr_t role; // as wide as the pointer, so that no padding is hashed
};

struct writer {
    struct arena scratch;
    struct map uses;
    LIST(int32_t) anchors; // for each use: NO_ANCHOR, NEEDS_ANCHOR, or once written its number
    int32_t anchor_count;
    size_t nodes;
    yaml_emitter_t emitter;
    struct text text;
};

// Returns false for a key that is left out.
static bool role_under(enum role role, const struct yaml_node *key, enum role *inner)
{
    *inner = role == ROLE_ENV ? ROLE_SECRET : ROLE_OTHER;
    if (role == ROLE_TOP && node_is(key, "jobs"))
        *inner = ROLE_JOBS;
    if (role == ROLE_TOP && node_is(key, "cluster"))
        *inner = ROLE_TOP;
    if (role == ROLE_JOB && node_is(key, "env"))
        *inner = ROLE_ENV;
    if (role == ROLE_JOB && node_is(key, "command"))
        *inner = ROLE_COMMAND;
    return role != ROLE_TOP || !key_is_extension(key->text);
}

static enum role role_of_items(enum role role)
{
    return role == ROLE_JOBS ? ROLE_JOB : role == ROLE_COMMAND ? role : ROLE_OTHER;
}

static int32_t *find_use(const struct writer *writer, const struct yaml_node *node, enum role role)
{
    uint32_t index = map_find(&writer->uses, &(struct use){node, role}, sizeof(struct use));
    return index == MAP_ABSENT ? NULL : &writer->anchors.items[index];
}

// Notes the secrets, and which large values are used twice, so are to be written once.
static void survey(struct writer *writer, const struct yaml_node *node, enum role role)
{
    bool collection = node->kind == NODE_LIST || node->kind == NODE_MAPPING;
    if (!collection && role != ROLE_SECRET && node->count <= LONGEST_REPEATED_SCALAR)
        return;
    int32_t *anchor = find_use(writer, node, role);
    if (anchor) {
        *anchor = NEEDS_ANCHOR;
        return;
    }
    struct use *use = NEW(&writer->scratch, struct use);
    *use = (struct use){node, role};
    map_add(&writer->scratch, &writer->uses, use, sizeof *use, (uint32_t)writer->anchors.count);
    LIST_ADD(&writer->scratch, &writer->anchors, NO_ANCHOR);

    for (uint32_t i = 0; collection && i < node->count; i++) {
        enum role inner = role_of_items(role);
        if (node->kind == NODE_LIST)
            survey(writer, node->items[i], inner);
        else if (role_under(role, node->pairs[i].key, &inner))
            survey(writer, node->pairs[i].value, inner);
    }
}

static bool emit(struct writer *writer, yaml_event_t *event, int initialized)
{
    return initialized && yaml_emitter_emit(&writer->emitter, event);
}

static bool emit_scalar(struct writer *writer, yaml_char_t *anchor, const char *text, bool plain)
{
    yaml_event_t event;
    yaml_scalar_style_t style = plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE;
    return emit(writer, &event,
                yaml_scalar_event_initialize(&event, anchor, NULL, (const yaml_char_t *)text,
                                             (int)strlen(text), plain, true, style));
}

static bool emit_node(struct writer *writer, const struct yaml_node *node, enum role role);

static bool emit_list(struct writer *writer, yaml_char_t *anchor, const struct yaml_node *node,
                      enum role role)
{
    yaml_event_t event;
    yaml_sequence_style_t style = node->plain ? YAML_FLOW_SEQUENCE_STYLE : YAML_ANY_SEQUENCE_STYLE;
    if (!emit(writer, &event,
              yaml_sequence_start_event_initialize(&event, anchor, NULL, true, style)))
        return false;
    for (uint32_t i = 0; i < node->count; i++)
        if (!emit_node(writer, node->items[i], role_of_items(role)))
            return false;
    return emit(writer, &event, yaml_sequence_end_event_initialize(&event));
}

static bool emit_mapping(struct writer *writer, yaml_char_t *anchor, const struct yaml_node *node,
                         enum role role)
{
    yaml_event_t event;
    yaml_mapping_style_t style = node->plain ? YAML_FLOW_MAPPING_STYLE : YAML_ANY_MAPPING_STYLE;
    if (!emit(writer, &event,
              yaml_mapping_start_event_initialize(&event, anchor, NULL, true, style)))
        return false;
    for (const struct yaml_pair *pair = node->pairs; pair < node->pairs + node->count; pair++) {
        enum role inner;
        if (role_under(role, pair->key, &inner) &&
            !(emit_node(writer, pair->key, ROLE_OTHER) && emit_node(writer, pair->value, inner)))
            return false;
    }
    return emit(writer, &event, yaml_mapping_end_event_initialize(&event));
}

static bool emit_node(struct writer *writer, const struct yaml_node *node, enum role role)
{
    if (++writer->nodes > YAML_MAX_NODES)
        return false;
    if (role == ROLE_SECRET)
        return emit_scalar(writer, NULL, "null", true);
    if (role == ROLE_COMMAND && node->kind == NODE_SCALAR && find_use(writer, node, ROLE_SECRET))
        return emit_scalar(writer, NULL, "<withheld>", false);

    int32_t *number = find_use(writer, node, role);
    yaml_char_t *anchor = NULL;
    if (number && *number != NO_ANCHOR) {
        bool written = *number != NEEDS_ANCHOR;
        if (!written)
            *number = ++writer->anchor_count;
        anchor = (yaml_char_t *)text_format(&writer->scratch, "a%d", *number);
        yaml_event_t event;
        if (written)
            return emit(writer, &event, yaml_alias_event_initialize(&event, anchor));
    }
    if (node->kind == NODE_LIST)
        return emit_list(writer, anchor, node, role);
    if (node->kind == NODE_MAPPING)
        return emit_mapping(writer, anchor, node, role);
    return emit_scalar(writer, anchor, node->text, node->plain);
}

static int add_output(void *data, unsigned char *bytes, size_t size)
{
    struct text *text = data;
    text_add(text, (const char *)bytes, size);
    return text->length <= MAX_FILE_SIZE;
}

static bool emit_document(struct writer *writer, const struct yaml_node *root)
{
    yaml_event_t event;
    yaml_emitter_set_output(&writer->emitter, add_output, &writer->text);
    yaml_emitter_set_unicode(&writer->emitter, true);
    yaml_emitter_set_width(&writer->emitter, -1);
    return emit(writer, &event, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING)) &&
           emit(writer, &event,
                yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true)) &&
           emit_node(writer, root, ROLE_TOP) &&
           emit(writer, &event, yaml_document_end_event_initialize(&event, true)) &&
           emit(writer, &event, yaml_stream_end_event_initialize(&event));
}

// The text is searched as well as the request, for an `env:` that is commented out or overridden.
static bool mentions_env(const struct request_file *file)
{
    LIST_EACH (job, &file->request.jobs)
        if (job->env.count)
            return true;
    for (const char *at = file->root->place.source->text; (at = strcasestr(at, "env")); at++)
        if (at[3 + strspn(at + 3, "\"' \t")] == ':')
            return true;
    return false;
}

const char *request_stored_text(struct arena *arena, const struct request_file *file,
                                struct error *error)
{
    const struct source *source = file->root->place.source;
    if (!mentions_env(file))
        return source->text;

    struct writer writer = {.text.arena = arena};
    if (!yaml_emitter_initialize(&writer.emitter))
        out_of_memory();
    survey(&writer, file->root, ROLE_TOP);
    bool written = emit_document(&writer, file->root);
    yaml_emitter_delete(&writer.emitter);
    arena_free(&writer.scratch);
    if (written)
        return text_string(&writer.text);
    error_at(error, (struct place){.source = source},
             "with its merges written out, the request is past the limit of 64 MiB or 2 million "
             "YAML nodes, so cannot be stored");
    error_help(error, "use `replicas` for jobs that are alike");
    return NULL;
}

// A request without its secrets. It is written from the tree, not by editing the text, so nothing
// gets in that the request does not use: no comment, no `x-` key, no value that a merge overrode.
#include "config/request.h"

#include <string.h>

#include "base/utf8.h"
#include "base/yaml_writer.h"
#include "config/field.h"
#include "config/source.h"
#include "engine/known_secrets.h"
#include "engine/secrets.h"

enum { LONGEST_REPEATED_SCALAR = 64, NO_ANCHOR = 0, NEEDS_ANCHOR = -1 };

// What a node is to the request. One node can have several roles, through aliases.
enum node_role {
    ROLE_TOP,
    ROLE_JOBS,
    ROLE_JOB,
    ROLE_ENV,
    ROLE_SECRET,
    ROLE_COMMAND,
    ROLE_WORKLOAD,
    ROLE_CONFIG,
    ROLE_OTHER
};

struct node_use {
    const struct yaml_node *node;
    uintptr_t role; // as wide as the pointer, so that no padding is hashed
};

struct request_writer {
    struct arena scratch;
    struct map uses;
    LIST(int32_t) anchors; // for each use: NO_ANCHOR, NEEDS_ANCHOR, or once written its number
    int32_t anchor_count;
    size_t nodes;
    uint32_t open_brackets;
    // By its address, each value under `env` and each word of a command that holds a secret. It
    // gives an index of `withheld`, which has what a command stores in its place.
    struct map secrets;
    struct strings withheld;
    const struct model_files *model_files;
    struct yaml_writer *yaml;
    struct text text;
};

// Returns false for a key that is left out.
static bool role_under(enum node_role role, const struct yaml_node *key, enum node_role *inner)
{
    *inner = role == ROLE_ENV ? ROLE_SECRET : ROLE_OTHER;
    if (role == ROLE_TOP && node_is(key, "jobs"))
        *inner = ROLE_JOBS;
    if (role == ROLE_TOP && node_is(key, "cluster"))
        *inner = ROLE_TOP;
    if (role == ROLE_TOP &&
        (node_is(key, "on_drain") || node_is(key, "pairs") || node_is(key, "srun_options")))
        *inner = ROLE_COMMAND;
    if (role == ROLE_JOB && node_is(key, "env"))
        *inner = ROLE_ENV;
    if (role == ROLE_JOB && node_is(key, "command"))
        *inner = ROLE_COMMAND;
    if (role == ROLE_JOB && node_is(key, "workload"))
        *inner = ROLE_WORKLOAD;
    if (role == ROLE_WORKLOAD && node_is(key, "config"))
        *inner = ROLE_CONFIG;
    return role != ROLE_TOP || !key_is_extension(key->text);
}

static enum node_role role_of_items(enum node_role role)
{
    return role == ROLE_JOBS ? ROLE_JOB : role == ROLE_COMMAND ? role : ROLE_OTHER;
}

// In place of a config.json's path, what was read from it.
static const struct yaml_node *node_to_write(const struct request_writer *writer,
                                             const struct yaml_node *node, enum node_role role)
{
    if (role != ROLE_CONFIG || node->kind != NODE_SCALAR)
        return node;
    return model_files_find(writer->model_files, node->text)->used;
}

static int32_t *find_use(const struct request_writer *writer, const struct yaml_node *node,
                         enum node_role role)
{
    uint32_t index =
        map_find(&writer->uses, &(struct node_use){node, role}, sizeof(struct node_use));
    return index == MAP_ABSENT ? NULL : &writer->anchors.items[index];
}

// Finds the large values that are used twice, so that each is written once, under an anchor.
static void find_repeats(struct request_writer *writer, const struct yaml_node *node,
                         enum node_role role)
{
    node = node_to_write(writer, node, role);
    bool collection = node->kind == NODE_LIST || node->kind == NODE_MAPPING;
    if (role == ROLE_SECRET || (!collection && node->count <= LONGEST_REPEATED_SCALAR))
        return;
    int32_t *anchor = find_use(writer, node, role);
    if (anchor) {
        *anchor = NEEDS_ANCHOR;
        return;
    }
    struct node_use *use = NEW(&writer->scratch, struct node_use);
    *use = (struct node_use){node, role};
    map_add(&writer->scratch, &writer->uses, use, sizeof *use, (uint32_t)writer->anchors.count);
    LIST_ADD(&writer->scratch, &writer->anchors, NO_ANCHOR);

    for (uint32_t i = 0; collection && i < node->count; i++) {
        enum node_role inner = role_of_items(role);
        if (node->kind == NODE_LIST)
            find_repeats(writer, node->items[i], inner);
        else if (role_under(role, node->pairs[i].key, &inner))
            find_repeats(writer, node->pairs[i].value, inner);
    }
}

struct request_commands {
    LIST_FIELDS(struct strings);
};

// All that is handed to another program. A shell script counts as the words `sh -c SCRIPT`.
static struct request_commands list_commands(struct arena *arena, const struct request *request)
{
    struct request_commands commands = {0};
    LIST_EACH (job, &request->jobs)
        LIST_ADD(arena, &commands, job->command);
    const char *scripts[] = {request->run.on_drain, request->run.pairs};
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        const char *words[] = {"sh", "-c", scripts[i]};
        if (scripts[i])
            LIST_ADD(arena, &commands, (struct strings){COPY_ARRAY(arena, words, 3), 3, 3});
    }
    LIST_ADD(arena, &commands, request->run.srun_options);
    return commands;
}

static void find_secrets(struct arena *arena, struct request_writer *writer,
                         const struct request *request)
{
    writer->secrets = request_secrets(&writer->scratch, request);
    LIST_ADD(&writer->scratch, &writer->withheld, WITHHELD);
    struct known_secrets known = {0};
    known_secrets_add_env(&writer->scratch, &known, request);
    struct request_commands commands = list_commands(&writer->scratch, request);
    LIST_EACH (command, &commands) {
        struct strings kept = known_secrets_withhold(arena, &known, command);
        for (size_t i = 0; i < kept.count; i++) {
            const char *const *word = &command->items[i];
            if (kept.items[i] == *word)
                continue;
            map_add(&writer->scratch, &writer->secrets, word, sizeof *word,
                    (uint32_t)writer->withheld.count);
            LIST_ADD(&writer->scratch, &writer->withheld, kept.items[i]);
        }
    }
}

// The word itself if it holds no secret.
static const char *word_to_store(const struct request_writer *writer, const char *word)
{
    uint32_t index = map_find(&writer->secrets, &word, sizeof word);
    return index == MAP_ABSENT ? word : writer->withheld.items[index];
}

static void withhold_words(struct arena *arena, const struct request_writer *writer,
                           struct strings *words)
{
    words->items = COPY_ARRAY(arena, words->items, words->capacity = words->count);
    LIST_EACH (word, words)
        *word = word_to_store(writer, *word);
}

static const struct request *without_secrets(struct arena *arena,
                                             const struct request_writer *writer,
                                             const struct request *request)
{
    struct request *copy = request_copy(arena, request);
    LIST_EACH (job, &copy->jobs) {
        job->env.items = COPY_ARRAY(arena, job->env.items, job->env.capacity = job->env.count);
        LIST_EACH (variable, &job->env)
            variable->value = NULL;
        withhold_words(arena, writer, &job->command);
    }
    copy->run.on_drain = word_to_store(writer, copy->run.on_drain);
    copy->run.pairs = word_to_store(writer, copy->run.pairs);
    withhold_words(arena, writer, &copy->run.srun_options);
    return copy;
}

// Writes an alias and returns true if the node has been written. Otherwise gives it any anchor that
// it needs.
static bool write_alias(struct request_writer *writer, const struct yaml_node *node,
                        enum node_role role)
{
    int32_t *number = find_use(writer, node, role);
    if (!number || *number == NO_ANCHOR)
        return false;
    bool written = *number != NEEDS_ANCHOR;
    if (!written)
        *number = ++writer->anchor_count;
    const char *name = text_format(&writer->scratch, "a%d", *number);
    if (written)
        yaml_writer_alias(writer->yaml, name);
    else
        yaml_writer_anchor(writer->yaml, name);
    return written;
}

static bool write_node(struct request_writer *writer, const struct yaml_node *node,
                       enum node_role role);

static bool write_collection(struct request_writer *writer, const struct yaml_node *node,
                             enum node_role role)
{
    enum yaml_layout layout = node->plain ? LAYOUT_FLOW : LAYOUT_BLOCK;
    if (node->kind == NODE_LIST)
        yaml_writer_list(writer->yaml, layout);
    else
        yaml_writer_mapping(writer->yaml, layout);
    writer->open_brackets += node->plain;
    bool fits = true;
    for (uint32_t i = 0; fits && i < node->count; i++) {
        enum node_role inner = role_of_items(role);
        if (node->kind == NODE_LIST)
            fits = write_node(writer, node->items[i], inner);
        else if (role_under(role, node->pairs[i].key, &inner))
            fits = write_node(writer, node->pairs[i].key, ROLE_OTHER) &&
                   write_node(writer, node->pairs[i].value, inner);
    }
    writer->open_brackets -= node->plain;
    if (fits)
        yaml_writer_end(writer->yaml);
    return fits;
}

// False once the text is past the limits on a file.
static bool write_node(struct request_writer *writer, const struct yaml_node *node,
                       enum node_role role)
{
    if (++writer->nodes > YAML_MAX_NODES || writer->text.length > MAX_FILE_SIZE)
        return false;
    node = node_to_write(writer, node, role);
    if (role == ROLE_SECRET)
        yaml_writer_plain(writer->yaml, "null");
    else if (role == ROLE_COMMAND && node->kind == NODE_SCALAR &&
             word_to_store(writer, node->text) != node->text)
        yaml_writer_quoted(writer->yaml, word_to_store(writer, node->text));
    else if (write_alias(writer, node, role))
        return true;
    else if (node->kind == NODE_LIST || node->kind == NODE_MAPPING)
        return write_collection(writer, node, role);
    else if (node->plain && (node->count || !writer->open_brackets)) // `visible:` is not null
        yaml_writer_plain(writer->yaml, node->text);
    else
        yaml_writer_quoted(writer->yaml, node->text);
    return true;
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

// The text is searched here too, for a command in a comment or under an `x-` key.
static bool has_secret_in_command(const struct request_file *file)
{
    struct arena scratch = {0};
    const char *text = file->root->place.source->text;
    bool found = secrets_withhold_in_text(&scratch, text) != text;
    struct request_commands commands = list_commands(&scratch, &file->request);
    LIST_EACH (command, &commands) {
        struct strings kept = found ? (struct strings){0} : secrets_withhold(&scratch, command);
        for (size_t i = 0; i < kept.count; i++)
            found |= kept.items[i] != command->items[i];
    }
    arena_free(&scratch);
    return found;
}

static bool rewrite(struct arena *arena, const struct request_file *file,
                    struct stored_request *stored, struct error *error)
{
    struct request_writer writer = {.model_files = &file->model_files, .text.arena = arena};
    find_secrets(arena, &writer, &file->request);
    stored->request = without_secrets(arena, &writer, &file->request);
    find_repeats(&writer, file->root, ROLE_TOP);
    writer.yaml = yaml_writer_open(&writer.text);
    bool fits = write_node(&writer, file->root, ROLE_TOP);
    yaml_writer_close(writer.yaml);
    arena_free(&writer.scratch);
    stored->text = text_string(&writer.text);
    if (fits && writer.text.length <= MAX_FILE_SIZE)
        return true;
    error_at(error, (struct place){.source = file->root->place.source},
             "with its merges written out, the request is past the limit of 64 MiB or 2 million "
             "YAML nodes, so cannot be stored");
    return error_help(error, "use `replicas` for jobs that are alike");
}

static bool comes_before(struct place a, struct place b)
{
    return a.line < b.line || (a.line == b.line && a.column < b.column);
}

static size_t offset_of(struct place place)
{
    const char *text = place.source->text, *at = text;
    for (uint32_t line = 1; line < place.line && *at; line++) {
        at = strchrnul(at, '\n');
        at += *at == '\n';
    }
    for (uint32_t column = 1; column < place.column && *at; column++)
        at += utf8_first(at).length;
    return (size_t)(at - text);
}

// It lasts from where it starts until the next top-level key. That is so under an `x-` key too,
// where `cluster:` is an alias.
static void locate_cluster(const struct yaml_node *root, struct stored_request *stored)
{
    const struct yaml_node *cluster = NULL, *next = NULL;
    for (uint32_t i = 0; i < root->count; i++)
        if (node_is(root->pairs[i].key, "cluster"))
            cluster = root->pairs[i].value;
    if (!cluster)
        return;
    for (uint32_t i = 0; i < root->count; i++) {
        const struct yaml_node *key = root->pairs[i].key;
        if (comes_before(cluster->place, key->place) &&
            (!next || comes_before(key->place, next->place)))
            next = key;
    }
    size_t end = next ? offset_of(next->place) : root->place.source->size;
    stored->cluster_at = MIN(offset_of(cluster->place), end);
    stored->cluster_size = end - stored->cluster_at;
}

bool request_for_store(struct arena *arena, const struct request_file *file,
                       struct stored_request *stored, struct error *error)
{
    const struct source *source = file->root->place.source;
    *stored = (struct stored_request){.request = &file->request, .text = source->text};
    bool afresh =
        file->model_files.configs.count || mentions_env(file) || has_secret_in_command(file);
    if (afresh && !rewrite(arena, file, stored, error))
        return false;
    if (!file->inline_cluster)
        return true;

    // The cluster is somewhere else in a text that was written afresh.
    struct arena scratch = {0};
    struct source rewritten = {source->path, stored->text, strlen(stored->text)};
    const struct yaml_node *root =
        afresh ? yaml_read(&scratch, &rewritten, &(struct error){.arena = &scratch}) : file->root;
    if (root)
        locate_cluster(root, stored);
    arena_free(&scratch);
    return true;
}

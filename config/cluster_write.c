#include "config/cluster_write.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "base/units.h"

enum { LINE_WIDTH = 88 }; // of a value, which leaves room for its key

// Scalars

// Whether every YAML reader takes the text, unquoted, as this string.
static bool is_plain(const char *string, const char *punctuation)
{
    static const char *const keywords[] = {"null", "true", "false", "yes", "no", "on", "off"};
    if (!isalpha((unsigned char)string[0]))
        return false;
    for (const char *c = string; *c; c++)
        if ((!isalnum((unsigned char)*c) && !strchr(punctuation, *c)) || (*c == ' ' && !c[1]))
            return false;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strcasecmp(string, keywords[i]) == 0)
            return false;
    return true;
}

// The length of a character that YAML forbids or a terminal would act on; 0 for any other.
static size_t unprintable_length(const unsigned char *c, unsigned *code)
{
    if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] <= 0xa0) {
        *code = c[1];
        return 2;
    }
    if ((c[0] & 0xf0) == 0xe0 && c[1] && c[2]) {
        *code = (c[0] & 0x0fu) << 12 | (c[1] & 0x3fu) << 6 | (c[2] & 0x3fu);
        return (*code >= 0x2000 && *code < 0x2070) || *code == 0xfeff || *code >= 0xfffe ? 3 : 0;
    }
    *code = c[0];
    return c[0] < ' ' || c[0] == 0x7f;
}

static const char *scalar(struct arena *arena, const char *string)
{
    if (!string)
        return "null";
    if (is_plain(string, "_-./ "))
        return string;
    struct text text = {.arena = arena};
    text_add(&text, "\"", 1);
    while (*string) {
        unsigned code;
        size_t length = unprintable_length((const unsigned char *)string, &code);
        if (length) {
            text_add_format(&text, "\\u%04x", code);
            string += length;
            continue;
        }
        if (*string == '"' || *string == '\\')
            text_add(&text, "\\", 1);
        text_add(&text, string++, 1);
    }
    text_add(&text, "\"", 1);
    return text.bytes;
}

// A value is one line, or starts with a line break and is then a block to be indented.
static bool is_block(const char *value)
{
    return value[0] == '\n';
}

static void add_key(struct text *text, const char *indent, const char *key, const char *value)
{
    text_add_string(text, indent);
    text_add_string(text, key);
    text_add_string(text, is_block(value) ? ":" : ": ");
    for (const char *end; (end = strchr(value, '\n')); value = end + 1) {
        text_add(text, value, (size_t)(end + 1 - value));
        text_add_format(text, "%s  ", indent);
    }
    text_add_string(text, value);
    text_add(text, "\n", 1);
}

// On one line, on several, or where the items are long, on one line each.
static const char *sequence(struct arena *arena, const struct strings *items)
{
    const char *line = text_format(arena, "[%s]", text_join(arena, items, ", "));
    if (strlen(line) <= LINE_WIDTH)
        return line;
    size_t widest = 0;
    for (size_t i = 0; i < items->count; i++)
        widest = MAX(widest, strlen(items->items[i]));
    size_t across = LINE_WIDTH / (widest + 2) / 4 * 4;
    if (!across)
        return text_format(arena, "\n- %s", text_join(arena, items, "\n- "));
    struct text lines = {.arena = arena};
    for (size_t i = 0; i < items->count; i++) {
        text_add_string(&lines, i == 0 ? "\n[" : i % across ? ", " : ",\n ");
        text_add_string(&lines, items->items[i]);
    }
    text_add(&lines, "]", 1);
    return lines.bytes;
}

// Keys and values are already YAML.
static const char *mapping(struct arena *arena, const struct pairs *pairs)
{
    struct text line = {.arena = arena}, block = {.arena = arena};
    text_add(&line, "{", 1);
    for (size_t i = 0; i < pairs->count; i++) {
        text_add_string(&line, i ? ", " : "");
        text_add_string(&line, pairs->items[i].key);
        text_add(&line, ": ", 2);
        text_add_string(&line, pairs->items[i].value);
    }
    text_add(&line, "}", 1);
    if (line.length <= LINE_WIDTH && !strchr(line.bytes, '\n'))
        return line.bytes;
    text_add(&block, "\n", 1);
    for (size_t i = 0; i < pairs->count; i++)
        add_key(&block, "", pairs->items[i].key, pairs->items[i].value);
    return text_copy(arena, block.bytes, block.length - 1);
}

// GPUs

enum field { MODEL, GPU_MEMORY, UUID, MIG_PARENT, NUMA, CPU_AFFINITY, NIC, FIELD_COUNT };

static const char *const field_keys[] = {"model", "memory",       "uuids", "mig_parent",
                                         "numa",  "cpu_affinity", "nic"};

static const char *index_or_null(struct arena *arena, int32_t index)
{
    return index < 0 ? "null" : text_format(arena, "%d", index);
}

static const char *field_value(struct arena *arena, const struct gpu *gpu, enum field field)
{
    switch (field) {
    case MODEL:
        return scalar(arena, gpu->model);
    case GPU_MEMORY:
        return gpu->memory ? units_exact_size(arena, gpu->memory) : "null";
    case UUID:
        return scalar(arena, gpu->uuid);
    case MIG_PARENT:
        return index_or_null(arena, gpu->mig_parent);
    case NUMA:
        return index_or_null(arena, gpu->numa);
    case CPU_AFFINITY:
        return scalar(arena, gpu->cpu_affinity);
    default:
        return scalar(arena, gpu->nic);
    }
}

static void add_field(struct arena *arena, struct pairs *keys, const struct gpu_set *set,
                      enum field field)
{
    struct strings values = {0};
    bool alike = true;
    for (uint32_t i = 0; i < set->count; i++) {
        LIST_ADD(arena, &values, field_value(arena, &set->gpus[i], field));
        alike = alike && strcmp(values.items[i], values.items[0]) == 0;
    }
    if (!values.count || (alike && strcmp(values.items[0], "null") == 0))
        return;
    const char *value = alike && field <= GPU_MEMORY ? values.items[0] : sequence(arena, &values);
    LIST_ADD(arena, keys, (struct pair){field_keys[field], value});
}

static const char *links_value(struct arena *arena, const struct gpu_set *set)
{
    struct text rows = {.arena = arena};
    for (uint32_t a = 0; a < set->count; a++) {
        text_add_string(&rows, "\n- ");
        for (uint32_t b = 0; b < set->count; b++) {
            text_add_string(&rows, b ? " " : "");
            text_add_string(&rows, link_text(arena, set->links[a * set->count + b]));
        }
    }
    return rows.bytes;
}

// NULL if no two GPUs are joined.
static const char *islands_value(struct arena *arena, const struct gpu_set *set)
{
    struct strings islands = {0};
    for (uint32_t first = 0; first < set->count; first++) {
        struct strings members = {0};
        for (uint32_t i = first; i < set->count; i++)
            if (set->island[i] == first)
                LIST_ADD(arena, &members, text_format(arena, "%u", i));
        if (members.count > 1)
            LIST_ADD(arena, &islands, text_format(arena, "[%s]", text_join(arena, &members, ", ")));
    }
    return islands.count ? sequence(arena, &islands) : NULL;
}

static const char *gpus_value(struct arena *arena, const struct gpu_set *set)
{
    struct pairs keys = {0};
    LIST_ADD(arena, &keys, (struct pair){"count", text_format(arena, "%u", set->count)});
    for (enum field field = MODEL; field < FIELD_COUNT; field++)
        add_field(arena, &keys, set, field);
    const char *islands = islands_value(arena, set);
    if (set->count && set->nvlink_all)
        LIST_ADD(arena, &keys, (struct pair){"nvlink", "all"});
    else if (set->count > 1 && set->links)
        LIST_ADD(arena, &keys, (struct pair){"links", links_value(arena, set)});
    else if (islands)
        LIST_ADD(arena, &keys, (struct pair){"nvlink", islands});
    return mapping(arena, &keys);
}

// Hosts

enum key { CPUS, MEMORY, VISIBLE, LABELS, GPUS, KEY_COUNT };

static const struct {
    const char *name;
    const char *unstated; // what an entry says to undo a default; NULL if it cannot
} host_keys[] = {
    {"cpus", NULL}, {"memory", NULL}, {"visible", NULL}, {"labels", "{}"}, {"gpus", NULL}};

// NULL if every GPU is visible, in its own order. So a GPU in MIG mode is always seen to be hidden,
// even one with no instance to show that it is.
static const char *visible_value(struct arena *arena, const struct host_kind *kind)
{
    struct gpu_list visible = kind->visible;
    uint32_t in_order = 0;
    while (in_order < visible.count && visible.physical[in_order] == in_order)
        in_order++;
    if (in_order == kind->gpus->count)
        return NULL;
    struct strings indices = {0};
    for (uint32_t i = 0; i < visible.count; i++)
        LIST_ADD(arena, &indices, text_format(arena, "%u", visible.physical[i]));
    return visible.count ? text_format(arena, "\"%s\"", text_join(arena, &indices, ",")) : "none";
}

static const char *labels_value(struct arena *arena, struct pairs labels)
{
    struct pairs quoted = {0};
    LIST_EACH (label, &labels)
        LIST_ADD(arena, &quoted,
                 (struct pair){scalar(arena, label->key), scalar(arena, label->value)});
    return labels.count ? mapping(arena, &quoted) : NULL;
}

// NULL where the key is left out.
static const char *key_value(struct arena *arena, const struct host_kind *kind, enum key key)
{
    switch (key) {
    case CPUS:
        return kind->cpus == NO_LIMIT ? NULL : units_thousandths(arena, kind->cpus);
    case MEMORY:
        return kind->memory == NO_LIMIT ? NULL : units_exact_size(arena, kind->memory);
    case VISIBLE:
        return visible_value(arena, kind);
    case LABELS:
        return labels_value(arena, kind->labels);
    default:
        return gpus_value(arena, kind->gpus);
    }
}

const char *cluster_write_kind(struct arena *arena, const struct host_kind *kind)
{
    struct arena scratch = {0};
    struct text lines = {.arena = &scratch};
    for (enum key key = CPUS; key < KEY_COUNT; key++) {
        const char *value = key_value(&scratch, kind, key);
        if (value)
            add_key(&lines, "", host_keys[key].name, value);
    }
    const char *result = text_copy(arena, lines.bytes, lines.length);
    arena_free(&scratch);
    return result;
}

// One of the values that a key takes. The first is the key being left out.
struct value {
    const char *text;
    uint32_t entries;
    uint32_t anchor; // 0 until it has been written with one
};

struct column {
    LIST(struct value) values;
    struct map by_text;
    uint32_t usual; // the value in `defaults`
    uint32_t anchors;
};

struct kind_values {
    bool known;
    uint32_t of[KEY_COUNT];
};

// Neighbouring hosts that are alike and in one domain.
struct entry {
    struct strings names;
    uint32_t domain;
    const struct kind_values *values;
};

struct writer {
    struct arena *arena;
    const struct cluster *cluster;
    struct column columns[KEY_COUNT];
    struct kind_values *kinds;
    LIST(struct entry) entries;
    struct text *text;
};

static uint32_t find_value(struct arena *arena, struct column *column, const char *text)
{
    if (!text)
        return 0;
    uint32_t index = map_find(&column->by_text, text, strlen(text));
    if (index != MAP_ABSENT)
        return index;
    text = text_copy(arena, text, strlen(text));
    LIST_ADD(arena, &column->values, (struct value){.text = text});
    return map_add(arena, &column->by_text, text, strlen(text), (uint32_t)column->values.count - 1);
}

static const struct kind_values *kind_values(struct writer *writer, uint32_t kind)
{
    struct kind_values *values = &writer->kinds[kind];
    struct arena scratch = {0};
    for (enum key key = CPUS; key < KEY_COUNT && !values->known; key++)
        values->of[key] = find_value(writer->arena, &writer->columns[key],
                                     key_value(&scratch, &writer->cluster->kinds.items[kind], key));
    values->known = true;
    arena_free(&scratch);
    return values;
}

static void gather_entries(struct writer *writer)
{
    struct entry *last = NULL;
    for (size_t i = 0; i < writer->cluster->hosts.count; i++) {
        const struct host *host = &writer->cluster->hosts.items[i];
        const struct kind_values *values = kind_values(writer, host->kind);
        if (!last || last->domain != host->domain ||
            memcmp(last->values->of, values->of, sizeof values->of) != 0) {
            LIST_ADD(writer->arena, &writer->entries,
                     (struct entry){.domain = host->domain, .values = values});
            last = &writer->entries.items[writer->entries.count - 1];
            for (enum key key = CPUS; key < KEY_COUNT; key++)
                writer->columns[key].values.items[values->of[key]].entries++;
        }
        LIST_ADD(writer->arena, &last->names, host->name);
    }
}

static void write_defaults(struct writer *writer)
{
    const char *heading = "defaults:\n";
    for (enum key key = CPUS; key < KEY_COUNT; key++) {
        struct column *column = &writer->columns[key];
        const struct value *values = column->values.items;
        uint32_t usual = 0;
        for (uint32_t i = 1; i < column->values.count; i++)
            if (values[i].entries > values[usual].entries)
                usual = i;
        if (!usual || values[usual].entries < 2 || (values[0].entries && !host_keys[key].unstated))
            continue;
        column->usual = usual;
        text_add_string(writer->text, heading);
        add_key(writer->text, "  ", host_keys[key].name, values[usual].text);
        heading = "";
    }
}

// A block that several entries share is written once, under an anchor.
static const char *entry_value(struct arena *arena, struct column *column, enum key key,
                               uint32_t index)
{
    struct value *value = &column->values.items[index];
    if (!value->text)
        return host_keys[key].unstated;
    if (value->entries < 2 || !is_block(value->text))
        return value->text;
    if (value->anchor)
        return text_format(arena, "*%s%u", host_keys[key].name, value->anchor);
    value->anchor = ++column->anchors;
    return text_format(arena, "&%s%u%s", host_keys[key].name, value->anchor, value->text);
}

static const char *at_value(struct arena *arena, const struct cluster *cluster, uint32_t domain)
{
    struct pair path[MAX_LEVELS];
    for (size_t level = cluster->levels.count; level-- > 0;) {
        path[level] = (struct pair){scalar(arena, cluster->levels.items[level]),
                                    scalar(arena, cluster->domains.items[domain].name)};
        domain = cluster->domains.items[domain].parent;
    }
    return mapping(arena, &(struct pairs){.items = path, .count = cluster->levels.count});
}

static void write_entry(struct writer *writer, const struct entry *entry)
{
    struct arena scratch = {0};
    const char *names = hostlist_fold(&scratch, entry->names.items, entry->names.count);
    add_key(writer->text, "  - ", "names",
            is_plain(names, "_-.,[]") ? names : scalar(&scratch, names));
    if (writer->cluster->levels.count)
        add_key(writer->text, "    ", "at", at_value(&scratch, writer->cluster, entry->domain));
    for (enum key key = CPUS; key < KEY_COUNT; key++) {
        struct column *column = &writer->columns[key];
        if (entry->values->of[key] != column->usual)
            add_key(writer->text, "    ", host_keys[key].name,
                    entry_value(&scratch, column, key, entry->values->of[key]));
    }
    arena_free(&scratch);
}

static void write_levels(struct writer *writer)
{
    const struct cluster *cluster = writer->cluster;
    struct strings levels = {0};
    for (size_t i = 0; i < cluster->levels.count; i++)
        LIST_ADD(writer->arena, &levels, scalar(writer->arena, cluster->levels.items[i]));
    if (!levels.count)
        return;
    add_key(writer->text, "", "levels", sequence(writer->arena, &levels));
    if (cluster->nvlink_depth)
        add_key(writer->text, "", "nvlink_level", levels.items[cluster->nvlink_depth - 1]);
}

const char *cluster_write(struct arena *arena, const struct cluster *cluster)
{
    struct arena scratch = {0};
    struct text text = {.arena = arena};
    struct writer writer = {.arena = &scratch, .cluster = cluster, .text = &text};
    writer.kinds = NEW_ARRAY(&scratch, struct kind_values, cluster->kinds.count);
    for (enum key key = CPUS; key < KEY_COUNT; key++)
        LIST_ADD(&scratch, &writer.columns[key].values, (struct value){0});
    gather_entries(&writer);

    write_levels(&writer);
    write_defaults(&writer);
    text_add_string(&text, "hosts:\n");
    LIST_EACH (entry, &writer.entries)
        write_entry(&writer, entry);
    arena_free(&scratch);
    return text.bytes;
}

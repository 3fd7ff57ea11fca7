// Each value is written as YAML by itself first. Equal values then have equal text, which is how
// like hosts, defaults and anchors are found. Quoting is left to base/yaml_writer.h.
#include "config/cluster_write.h"

#include <string.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "base/yaml_writer.h"
#include "config/pods.h"

enum { LINE_WIDTH = 88 }; // of a value, which leaves room for its key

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
        text_add_string(text, indent);
        text_add(text, "  ", 2);
    }
    text_add_string(text, value);
    text_add(text, "\n", 1);
}

// A list: on one line if it fits, else wrapped after every fourth item or so, else an item a line.
static const char *list_value(struct arena *arena, const struct strings *items)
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
static const char *mapping_value(struct arena *arena, const struct pairs *pairs)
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

enum per_gpu_key {
    MODEL,
    GPU_MEMORY,
    NVLINK_SPEED,
    PCIE_SPEED,
    UUID,
    MIG_PARENT,
    NUMA,
    CPU_AFFINITY,
    NIC,
    GPU_KEY_COUNT
};

static const char *const per_gpu_keys[] = {"model",      "memory",       "nvlink_speed",
                                           "pcie_speed", "uuids",        "mig_parent",
                                           "numa",       "cpu_affinity", "nic"};

static const char *index_or_null(struct arena *arena, int32_t index)
{
    return index < 0 ? "null" : text_format(arena, "%d", index);
}

static const char *gpu_value(struct arena *arena, const struct gpu *gpu, enum per_gpu_key key)
{
    switch (key) {
    case MODEL:
        return yaml_scalar(arena, gpu->model);
    case GPU_MEMORY:
        return gpu->memory ? units_exact_size(arena, gpu->memory) : "null";
    case NVLINK_SPEED:
        return gpu->nvlink_speed ? units_exact_speed(arena, gpu->nvlink_speed, false) : "null";
    case PCIE_SPEED:
        return gpu->pcie_speed ? units_exact_speed(arena, gpu->pcie_speed, false) : "null";
    case UUID:
        return yaml_scalar(arena, gpu->uuid);
    case MIG_PARENT:
        return index_or_null(arena, gpu->mig_parent);
    case NUMA:
        return index_or_null(arena, gpu->numa);
    case CPU_AFFINITY:
        return yaml_scalar(arena, gpu->cpu_affinity);
    default:
        return yaml_scalar(arena, gpu->nic);
    }
}

static void add_gpu_key(struct arena *arena, struct pairs *keys, const struct gpu_set *set,
                        enum per_gpu_key key)
{
    struct strings values = {0};
    bool alike = true;
    for (uint32_t i = 0; i < set->count; i++) {
        LIST_ADD(arena, &values, gpu_value(arena, &set->gpus[i], key));
        alike = alike && strcmp(values.items[i], values.items[0]) == 0;
    }
    if (!values.count || (alike && strcmp(values.items[0], "null") == 0))
        return;
    const char *value = alike && key <= PCIE_SPEED ? values.items[0] : list_value(arena, &values);
    LIST_ADD(arena, keys, (struct pair){per_gpu_keys[key], value});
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
    return islands.count ? list_value(arena, &islands) : NULL;
}

static const char *gpus_value(struct arena *arena, const struct gpu_set *set)
{
    struct pairs keys = {0};
    LIST_ADD(arena, &keys, (struct pair){"count", text_format(arena, "%u", set->count)});
    for (enum per_gpu_key key = MODEL; key < GPU_KEY_COUNT; key++)
        add_gpu_key(arena, &keys, set, key);
    const char *islands = islands_value(arena, set);
    if (set->count && set->nvlink_all)
        LIST_ADD(arena, &keys, (struct pair){"nvlink", "all"});
    else if (set->count > 1 && set->links)
        LIST_ADD(arena, &keys, (struct pair){"links", links_value(arena, set)});
    else if (islands)
        LIST_ADD(arena, &keys, (struct pair){"nvlink", islands});
    return mapping_value(arena, &keys);
}

// Hosts

enum host_key { CPUS, MEMORY, VISIBLE, LABELS, NICS, GPUS, HOST_KEY_COUNT };

static const struct {
    const char *name;
    const char *unstated; // what an entry says to undo a default; NULL if it cannot
} host_keys[] = {{"cpus", NULL},   {"memory", NULL}, {"visible", NULL},
                 {"labels", "{}"}, {"nics", "null"}, {"gpus", NULL}};

// NULL only if every GPU is visible, in order. So `visible` is written whenever a GPU is in MIG
// mode, which the file could not otherwise show for a GPU that has no instances.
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
                 (struct pair){yaml_scalar(arena, label->key), yaml_scalar(arena, label->value)});
    return labels.count ? mapping_value(arena, &quoted) : NULL;
}

static const char *nics_value(struct arena *arena, struct nics nics)
{
    if (!nics.speed)
        return text_format(arena, "{count: %u}", nics.count);
    return text_format(arena, "{count: %u, speed: %s}", nics.count,
                       units_exact_speed(arena, nics.speed, true));
}

// NULL where the key is left out.
static const char *host_value(struct arena *arena, const struct host_kind *kind, enum host_key key)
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
    case NICS:
        return kind->nics.count ? nics_value(arena, kind->nics) : NULL;
    default:
        return gpus_value(arena, kind->gpus);
    }
}

const char *cluster_write_kind(struct arena *arena, const struct host_kind *kind)
{
    struct arena scratch = {0};
    struct text lines = {.arena = &scratch};
    for (enum host_key key = CPUS; key < HOST_KEY_COUNT; key++) {
        const char *value = host_value(&scratch, kind, key);
        if (value)
            add_key(&lines, "", host_keys[key].name, value);
    }
    const char *result = text_copy(arena, lines.bytes, lines.length);
    arena_free(&scratch);
    return result;
}

struct key_value {
    const char *text; // NULL stands for leaving the key out
    uint32_t entries; // how many have this value
    uint32_t anchor;  // 0 until it has been written with one
};

// The distinct values of one key, among all hosts.
struct key_values {
    LIST(struct key_value) values; // the first has no text
    struct map by_text;
    uint32_t usual; // the value in `defaults`
    uint32_t anchors;
};

struct kind_values {
    bool known;
    uint32_t of[HOST_KEY_COUNT]; // an index among the values of each key
};

// Neighbouring hosts that are alike and in one domain.
struct cluster_entry {
    struct strings names;
    uint32_t domain;
    const struct kind_values *values;
};

struct cluster_writer {
    struct arena *arena;
    const struct cluster *cluster;
    struct key_values distinct[HOST_KEY_COUNT];
    struct kind_values *kinds;
    LIST(struct cluster_entry) entries;
    struct text *text;
};

static uint32_t find_value(struct arena *arena, struct key_values *distinct, const char *text)
{
    if (!text)
        return 0;
    uint32_t index = map_find(&distinct->by_text, text, strlen(text));
    if (index != MAP_ABSENT)
        return index;
    text = text_copy(arena, text, strlen(text));
    LIST_ADD(arena, &distinct->values, (struct key_value){.text = text});
    return map_add(arena, &distinct->by_text, text, strlen(text),
                   (uint32_t)distinct->values.count - 1);
}

static const struct kind_values *kind_values(struct cluster_writer *writer, uint32_t kind)
{
    struct kind_values *values = &writer->kinds[kind];
    struct arena scratch = {0};
    for (enum host_key key = CPUS; key < HOST_KEY_COUNT && !values->known; key++)
        values->of[key] =
            find_value(writer->arena, &writer->distinct[key],
                       host_value(&scratch, &writer->cluster->kinds.items[kind], key));
    values->known = true;
    arena_free(&scratch);
    return values;
}

static void gather_entries(struct cluster_writer *writer)
{
    struct cluster_entry *last = NULL;
    for (size_t i = 0; i < writer->cluster->hosts.count; i++) {
        const struct host *host = &writer->cluster->hosts.items[i];
        const struct kind_values *values = kind_values(writer, host->kind);
        if (!last || last->domain != host->domain ||
            memcmp(last->values->of, values->of, sizeof values->of) != 0) {
            LIST_ADD(writer->arena, &writer->entries,
                     (struct cluster_entry){.domain = host->domain, .values = values});
            last = &writer->entries.items[writer->entries.count - 1];
            for (enum host_key key = CPUS; key < HOST_KEY_COUNT; key++)
                writer->distinct[key].values.items[values->of[key]].entries++;
        }
        LIST_ADD(writer->arena, &last->names, host->name);
    }
}

static void write_defaults(struct cluster_writer *writer)
{
    const char *heading = "defaults:\n";
    for (enum host_key key = CPUS; key < HOST_KEY_COUNT; key++) {
        struct key_values *distinct = &writer->distinct[key];
        const struct key_value *values = distinct->values.items;
        uint32_t usual = 0;
        for (uint32_t i = 1; i < distinct->values.count; i++)
            if (values[i].entries > values[usual].entries)
                usual = i;
        if (!usual || values[usual].entries < 2 || (values[0].entries && !host_keys[key].unstated))
            continue;
        distinct->usual = usual;
        text_add_string(writer->text, heading);
        add_key(writer->text, "  ", host_keys[key].name, values[usual].text);
        heading = "";
    }
}

// A block that several entries share is written once, under an anchor.
static const char *entry_value(struct arena *arena, struct key_values *distinct, enum host_key key,
                               uint32_t index)
{
    struct key_value *value = &distinct->values.items[index];
    if (!value->text)
        return host_keys[key].unstated;
    if (value->entries < 2 || !is_block(value->text))
        return value->text;
    if (value->anchor)
        return text_format(arena, "*%s%u", host_keys[key].name, value->anchor);
    value->anchor = ++distinct->anchors;
    return text_format(arena, "&%s%u%s", host_keys[key].name, value->anchor, value->text);
}

static const char *at_value(struct arena *arena, const struct cluster *cluster, uint32_t domain)
{
    struct pair path[MAX_LEVELS];
    for (size_t level = cluster->levels.count; level-- > 0;) {
        path[level] = (struct pair){yaml_scalar(arena, cluster->levels.items[level]),
                                    yaml_scalar(arena, cluster->domains.items[domain].name)};
        domain = cluster->domains.items[domain].parent;
    }
    return mapping_value(arena, &(struct pairs){.items = path, .count = cluster->levels.count});
}

static void write_entry(struct cluster_writer *writer, const struct cluster_entry *entry)
{
    struct arena scratch = {0};
    const char *names = hostlist_fold(&scratch, entry->names.items, entry->names.count);
    add_key(writer->text, "  - ", "names",
            yaml_is_plain(names, "_-.,[]") ? names : yaml_scalar(&scratch, names));
    if (writer->cluster->levels.count)
        add_key(writer->text, "    ", "at", at_value(&scratch, writer->cluster, entry->domain));
    for (enum host_key key = CPUS; key < HOST_KEY_COUNT; key++) {
        struct key_values *distinct = &writer->distinct[key];
        if (entry->values->of[key] != distinct->usual)
            add_key(writer->text, "    ", host_keys[key].name,
                    entry_value(&scratch, distinct, key, entry->values->of[key]));
    }
    arena_free(&scratch);
}

static void write_levels(struct cluster_writer *writer)
{
    const struct cluster *cluster = writer->cluster;
    struct strings levels = {0};
    for (size_t i = 0; i < cluster->levels.count; i++)
        LIST_ADD(writer->arena, &levels, yaml_scalar(writer->arena, cluster->levels.items[i]));
    if (!levels.count)
        return;
    add_key(writer->text, "", "levels", list_value(writer->arena, &levels));
    if (cluster->nvlink_depth)
        add_key(writer->text, "", "nvlink_level", levels.items[cluster->nvlink_depth - 1]);
    struct pairs ratios = {0};
    for (size_t i = 0; i < levels.count; i++)
        if (cluster->oversubscription[i] != NOT_OVERSUBSCRIBED)
            LIST_ADD(writer->arena, &ratios,
                     (struct pair){levels.items[i],
                                   units_thousandths(writer->arena, cluster->oversubscription[i])});
    if (ratios.count)
        add_key(writer->text, "", "oversubscription", mapping_value(writer->arena, &ratios));
}

const char *cluster_write(struct arena *arena, const struct cluster *cluster)
{
    struct arena scratch = {0};
    struct text text = {.arena = arena};
    struct cluster_writer writer = {.arena = &scratch, .cluster = cluster, .text = &text};
    writer.kinds = NEW_ARRAY(&scratch, struct kind_values, cluster->kinds.count);
    for (enum host_key key = CPUS; key < HOST_KEY_COUNT; key++)
        LIST_ADD(&scratch, &writer.distinct[key].values, (struct key_value){0});
    gather_entries(&writer);

    if (cluster->name)
        add_key(&text, "", "name", yaml_scalar(&scratch, cluster->name));
    if (cluster->is_example)
        add_key(&text, "", "example", "true");
    if (cluster->launcher)
        add_key(&text, "", "launcher",
                cluster->launcher == CLUSTER_LAUNCHER_SSH ? "ssh" : "mpirun");
    write_levels(&writer);
    if (cluster->rails)
        add_key(&text, "", "rails", "true");
    write_defaults(&writer);
    text_add_string(&text, "hosts:\n");
    LIST_EACH (entry, &writer.entries)
        write_entry(&writer, entry);
    pods_write(&text, cluster);
    arena_free(&scratch);
    return text.bytes;
}

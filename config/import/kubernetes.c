#include "config/import/kubernetes.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "config/import/inventory.h"
#include "config/import/records.h"

// GPU feature discovery gives the hosts of one NVLink domain, such as an NVL72 rack, one clique.
#define CLIQUE_LABEL "nvidia.com/gpu.clique"
#define GKE_MIG_LABEL "cloud.google.com/gke-gpu-partition-size"

enum node_notice {
    NOTICE_SHARED,
    NOTICE_UNHEALTHY,
    NOTICE_UNADVERTISED,
    NOTICE_MIG,
    NOTICE_MIG_AS_GPUS,
    NOTICE_FOREIGN,
    NOTICE_TAINTED,
    NOTICE_UNLABELLED,
    NOTICE_CLIQUE,
    NOTICE_MEMORY,
    NOTICE_COUNT,
};

static const char *const notice_texts[NOTICE_COUNT] = {
    [NOTICE_SHARED] = "each GPU is advertised several times for sharing, and is counted once",
    [NOTICE_UNHEALTHY] = "some GPUs are not allocatable, and Kubernetes does not say which; the "
                         "count is of those that are",
    [NOTICE_UNADVERTISED] = "the labels show GPUs, but none is allocatable as nvidia.com/gpu, as "
                            "under DRA or with no device plugin; set the count under \"gpus\"",
    [NOTICE_MIG_AS_GPUS] = MIG_AS_GPUS,
    [NOTICE_MIG] = "the nvidia.com/mig-* resources are left out; `import nvidia-smi` reads MIG "
                   "instances from `nvidia-smi -L`",
    [NOTICE_FOREIGN] = "GPUs other than NVIDIA's are left out",
    [NOTICE_TAINTED] = "a taint keeps off the pods that do not tolerate it",
    [NOTICE_UNLABELLED] = "a label that names a level is missing, so each is alone in its domain",
    [NOTICE_CLIQUE] = "NVLink may span hosts; to use it, add " CLIQUE_LABEL " to --levels",
    [NOTICE_MEMORY] =
        "memory is lowered by less than 1%, to that of hosts that are otherwise alike",
};

struct kubernetes_node {
    const char *name, *clique; // the clique may be NULL
    const char **path;         // NULL for each label that it lacks
    uint64_t memory;
    uint32_t base_kind; // its kind, apart from memory and NVLink
    struct place place;
};

struct kubernetes_reader {
    struct arena *arena, scratch;
    const struct kubernetes_options *options;
    struct imported *imported;
    LIST(struct kubernetes_node) nodes;
    struct inventory base_kinds;
    struct map signatures;
    struct strings notice_hosts[NOTICE_COUNT];
    bool level_seen[MAX_LEVELS];
    struct strings first_labels; // of the first node, to suggest from
};

// One node's record.
struct node_record {
    struct kubernetes_reader *reader;
    const json_t *labels, *allocatable, *capacity;
    const char *name;
    struct place place;
    struct error *error;
};

static void add_notice(const struct node_record *record, enum node_notice which)
{
    LIST_ADD(record->reader->arena, &record->reader->notice_hosts[which], record->name);
}

// NULL if it is absent or empty. It lasts as long as the record.
static const char *text_at(const struct node_record *record, const json_t *object, const char *key)
{
    const char *text = record_text(&record->reader->scratch, json_object_get(object, key));
    return text && text[0] ? text : NULL;
}

static const char *copy_text(const struct node_record *record, const char *text)
{
    return text ? text_copy(record->reader->arena, text, strlen(text)) : NULL;
}

static bool is_word(const char *text, const char *word)
{
    return text && strcasecmp(text, word) == 0;
}

// Kubernetes's quantities: "8", "7910m", "1e3", "30770604Ki", and "32G", which is decimal.
static bool read_quantity(const struct node_record *record, const json_t *object, const char *key,
                          double *quantity)
{
    static const struct {
        const char *suffix;
        double factor;
    } units[] = {{"", 1},        {"m", 1e-3},    {"k", 1e3},     {"M", 1e6},
                 {"G", 1e9},     {"T", 1e12},    {"P", 1e15},    {"Ki", 0x1p10},
                 {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"Pi", 0x1p50}};
    const char *text = text_at(record, object, key);
    if (!text)
        return true;
    char *suffix;
    double number = strtod(text, &suffix);
    for (size_t i = 0; i < COUNT_OF(units) && suffix > text; i++) {
        *quantity = number * units[i].factor;
        if (strcmp(suffix, units[i].suffix) == 0 && *quantity >= 0 && *quantity <= 0x1p52)
            return true;
    }
    return error_at(record->error, record->place, "%s of \"%s\" is \"%s\", which is no quantity",
                    key, record->name, text);
}

// The plugin advertises each GPU once for every client that may share it.
static bool count_gpus(const struct node_record *record, uint32_t *count)
{
    double whole = 0, shared = 0, capacity = 0, replicas = 1, labelled = 0;
    if (!read_quantity(record, record->allocatable, "nvidia.com/gpu", &whole) ||
        !read_quantity(record, record->allocatable, "nvidia.com/gpu.shared", &shared) ||
        !read_quantity(record, record->capacity, "nvidia.com/gpu", &capacity) ||
        !read_quantity(record, record->labels, "nvidia.com/gpu.count", &labelled) ||
        !read_quantity(record, record->labels, "nvidia.com/gpu.replicas", &replicas) ||
        (replicas <= 1 &&
         !read_quantity(record, record->labels, "cloud.google.com/gke-max-shared-clients-per-gpu",
                        &replicas)))
        return false;
    uint64_t clients = (uint64_t)MAX(replicas, 1);
    uint64_t gpus =
        shared ? (uint64_t)whole + (uint64_t)shared / clients : (uint64_t)whole / clients;
    if (labelled >= 1)
        gpus = MIN(gpus, (uint64_t)labelled);
    if (gpus > MAX_GPUS)
        return error_at(record->error, record->place, "\"%s\" has more GPUs than the limit of %d",
                        record->name, MAX_GPUS);
    if ((double)gpus < whole + shared)
        add_notice(record, NOTICE_SHARED);
    if (whole < capacity)
        add_notice(record, NOTICE_UNHEALTHY);
    *count = (uint32_t)gpus;
    return true;
}

// A label cannot have spaces, so "Tesla T4" is "Tesla-T4", and "Tesla-T4-SHARED" under sharing.
static const char *gpu_model(const struct node_record *record)
{
    static const char *const labels[] = {"nvidia.com/gpu.product",
                                         "cloud.google.com/gke-accelerator",
                                         "karpenter.k8s.aws/instance-gpu-name"};
    struct arena *scratch = &record->reader->scratch;
    const char *model = NULL, *profile = text_at(record, record->labels, GKE_MIG_LABEL);
    for (size_t i = 0; i < COUNT_OF(labels) && !model; i++)
        model = text_at(record, record->labels, labels[i]);
    if (!model)
        return NULL;
    const char *shared = strstr(model, "-SHARED");
    if (shared && shared > model)
        model = text_copy(scratch, model, (size_t)(shared - model));
    return profile && !strstr(model, "-MIG-") ? text_format(scratch, "%s-MIG-%s", model, profile)
                                              : model;
}

static void add_resource_notices(const struct node_record *record, const struct gpu_set *gpus)
{
    const char *model = gpu_model(record);
    bool mig = false, foreign = false;
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)record->allocatable, key, value)
    {
        if (is_word(record_text(&record->reader->scratch, value), "0"))
            continue;
        mig |= strncmp(key, "nvidia.com/mig-", 15) == 0;
        foreign |= strcmp(key, "amd.com/gpu") == 0 || strncmp(key, "gpu.intel.com/", 14) == 0;
    }
    if (mig)
        add_notice(record, NOTICE_MIG);
    if (foreign)
        add_notice(record, NOTICE_FOREIGN);
    if (model && gpus->count && strstr(model, "-MIG-"))
        add_notice(record, NOTICE_MIG_AS_GPUS);
    if (model && !gpus->count && !mig)
        add_notice(record, NOTICE_UNADVERTISED);
}

static uint32_t add_base_kind(const struct node_record *record, uint64_t cpus, uint32_t count,
                              struct gpu gpu)
{
    struct kubernetes_reader *reader = record->reader;
    struct gpu_set *set = gpu_set_new(reader->arena, count);
    gpu.model = copy_text(record, gpu.model);
    for (uint32_t i = 0; i < count; i++)
        set->gpus[i] = gpu;
    gpu_set_finish(set);
    struct host_kind kind = host_kind_plain(reader->arena, set);
    kind.cpus = cpus ? cpus : NO_LIMIT;
    for (size_t i = 0; i < reader->options->labels.count; i++) {
        const char *key = reader->options->labels.items[i];
        const char *value = copy_text(record, text_at(record, record->labels, key));
        if (value)
            LIST_ADD(reader->arena, &kind.labels, (struct pair){key, value});
    }
    return inventory_kind(&reader->base_kinds, kind);
}

static bool find_base_kind(const struct node_record *record, uint32_t *base_kind)
{
    struct kubernetes_reader *reader = record->reader;
    double cpus = 0, mebibytes = 0;
    uint32_t count;
    if (!count_gpus(record, &count) || !read_quantity(record, record->allocatable, "cpu", &cpus) ||
        !read_quantity(record, record->labels, "nvidia.com/gpu.memory", &mebibytes))
        return false;
    struct gpu gpu = GPU_UNKNOWN;
    gpu.model = gpu_model(record);
    gpu.memory = (uint64_t)MIN(mebibytes, 0x1p40) << 20;
    uint64_t numbers[] = {(uint64_t)(1000 * MIN(cpus, 1e6) + 0.5), count, gpu.memory};

    struct text signature = {.arena = &reader->scratch};
    text_add(&signature, (const char *)numbers, sizeof numbers);
    text_add_string(&signature, gpu.model ? gpu.model : "");
    for (size_t i = 0; i < reader->options->labels.count; i++) {
        const char *value = text_at(record, record->labels, reader->options->labels.items[i]);
        text_add(&signature, "", 1);
        text_add_string(&signature, value ? value : "");
    }
    *base_kind = map_find(&reader->signatures, signature.bytes, signature.length);
    if (*base_kind == MAP_ABSENT)
        *base_kind = map_add(reader->arena, &reader->signatures,
                             text_copy(reader->arena, signature.bytes, signature.length),
                             signature.length, add_base_kind(record, numbers[0], count, gpu));
    return true;
}

// Kubernetes's own taints and the autoscalers' mean that a node is out of service. Others keep it
// for certain pods, as GPU nodes usually are kept.
static bool is_service_taint(const char *key)
{
    static const char *const starts[] = {"node.kubernetes.io/",
                                         "node.cloudprovider.kubernetes.io/",
                                         "karpenter.sh/disrupt",
                                         "node-role.kubernetes.io/control-plane",
                                         "ToBeDeletedByClusterAutoscaler",
                                         "node-role.kubernetes.io/master"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(key, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static bool is_schedulable(const struct node_record *record, const json_t *node)
{
    const json_t *spec = json_object_get(node, "spec"), *taints = json_object_get(spec, "taints");
    const json_t *conditions = json_object_get(json_object_get(node, "status"), "conditions");
    if (is_word(text_at(record, spec, "unschedulable"), "true"))
        return false;
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const json_t *condition = json_array_get(conditions, i);
        if (is_word(text_at(record, condition, "type"), "Ready") &&
            !is_word(text_at(record, condition, "status"), "True"))
            return false;
    }
    bool tainted = false;
    for (size_t i = 0; i < json_array_size(taints); i++) {
        const char *key = text_at(record, json_array_get(taints, i), "key");
        if (!key ||
            is_word(text_at(record, json_array_get(taints, i), "effect"), "PreferNoSchedule"))
            continue;
        if (is_service_taint(key))
            return false;
        tainted |= strcmp(key, "nvidia.com/gpu") != 0;
    }
    if (tainted)
        add_notice(record, NOTICE_TAINTED);
    return true;
}

// A GPU that is in no fabric shows a cluster UUID of zeros.
static const char *clique_of(const struct node_record *record)
{
    const char *clique = text_at(record, record->labels, CLIQUE_LABEL);
    size_t zeros = clique ? strspn(clique, "0-") : 0;
    return clique && !(zeros && strchr(".", clique[zeros])) ? copy_text(record, clique) : NULL;
}

static bool add_node(const struct node_record *record)
{
    struct kubernetes_reader *reader = record->reader;
    const struct pairs *levels = &reader->options->levels;
    struct kubernetes_node node = {
        .name = record->name, .clique = clique_of(record), .place = record->place};
    double memory = 0;
    if (!find_base_kind(record, &node.base_kind) ||
        !read_quantity(record, record->allocatable, "memory", &memory))
        return false;
    node.memory = (uint64_t)memory >> 10 << 10;
    node.path = NEW_ARRAY(reader->arena, const char *, levels->count);
    for (size_t i = 0; i < levels->count; i++) {
        const char *label = levels->items[i].value;
        node.path[i] = strcmp(label, CLIQUE_LABEL) == 0
                           ? node.clique
                           : copy_text(record, text_at(record, record->labels, label));
        reader->level_seen[i] |= json_object_get(record->labels, label) != NULL;
    }
    add_resource_notices(record, reader->base_kinds.cluster->kinds.items[node.base_kind].gpus);
    const char *key;
    const json_t *value;
    if (!reader->nodes.count)
        json_object_foreach((json_t *)record->labels, key, value)
            LIST_ADD(reader->arena, &reader->first_labels, copy_text(record, key));
    LIST_ADD(reader->arena, &reader->nodes, node);
    return true;
}

static bool read_node(void *context, const json_t *node, struct place place, struct error *error)
{
    struct kubernetes_reader *reader = context;
    arena_free(&reader->scratch);
    const json_t *metadata = json_object_get(node, "metadata"),
                 *status = json_object_get(node, "status");
    struct node_record record = {reader,
                                 json_object_get(metadata, "labels"),
                                 json_object_get(status, "allocatable"),
                                 json_object_get(status, "capacity"),
                                 .place = place,
                                 .error = error};
    const char *kind = text_at(&record, node, "kind");
    record.name = copy_text(&record, text_at(&record, metadata, "name"));
    if (!record.name || (kind && !is_word(kind, "Node"))) {
        error_at(error, place, "this is not a Kubernetes node%s%s", kind ? ": its kind is " : "",
                 kind ? kind : "");
        return error_help(error, "save the nodes with: kubectl get nodes -o json");
    }
    if (!hostlist_is_name(record.name))
        return error_at(error, place, "\"%s\" cannot be a host's name", record.name);
    if (!is_schedulable(&record, node)) {
        LIST_ADD(reader->arena, &reader->imported->withheld, record.name);
        return true;
    }
    if (!json_is_object(record.allocatable))
        return error_at(error, place, "the node \"%s\" is cut off: it has no status.allocatable",
                        record.name);
    return add_node(&record);
}

// The cluster

static int compare_nodes(const void *a, const void *b)
{
    const struct kubernetes_node *p = a, *q = b;
    if (p->base_kind != q->base_kind)
        return p->base_kind < q->base_kind ? -1 : 1;
    if (!p->clique != !q->clique)
        return p->clique ? 1 : -1;
    return p->memory != q->memory ? (p->memory < q->memory ? -1 : 1) : strverscmp(p->name, q->name);
}

static uint32_t add_kind(const struct kubernetes_reader *reader, const struct kubernetes_node *node,
                         struct inventory *inventory)
{
    struct host_kind kind = reader->base_kinds.cluster->kinds.items[node->base_kind];
    kind.memory = node->memory ? node->memory : NO_LIMIT;
    if (node->clique && inventory->cluster->nvlink_depth) {
        struct gpu_set *set = import_copy_gpus(reader->arena, kind.gpus);
        set->nvlink_all = true;
        gpu_set_finish(set);
        kind.gpus = set;
    }
    return inventory_kind(inventory, kind);
}

// Identical machines report memory that differs by a few pages. So that they share a kind, those
// within 1/128 of each other all get the least.
static void add_hosts(struct kubernetes_reader *reader, struct inventory *inventory)
{
    struct arena *arena = reader->arena;
    size_t levels = reader->options->levels.count;
    const struct kubernetes_node *first = NULL;
    uint32_t kind = 0;
    if (reader->nodes.count)
        qsort(reader->nodes.items, reader->nodes.count, sizeof(struct kubernetes_node),
              compare_nodes);
    LIST_EACH (node, &reader->nodes) {
        if (!first || first->base_kind != node->base_kind || !first->clique != !node->clique ||
            node->memory - first->memory > first->memory / 128)
            kind = add_kind(reader, first = node, inventory);
        bool unlabelled = false;
        for (size_t i = 0; i < levels; i++)
            unlabelled |= !node->path[i];
        if (unlabelled)
            LIST_ADD(arena, &reader->notice_hosts[NOTICE_UNLABELLED], node->name);
        if (node->memory != first->memory)
            LIST_ADD(arena, &reader->notice_hosts[NOTICE_MEMORY], node->name);
        if (node->clique && !inventory->cluster->nvlink_depth)
            LIST_ADD(arena, &reader->notice_hosts[NOTICE_CLIQUE], node->name);
        inventory_add(inventory, node->name, kind, levels ? node->path : &node->clique,
                      node->place);
    }
}

static bool check_levels(const struct kubernetes_reader *reader, struct error *error)
{
    for (size_t i = 0; i < reader->options->levels.count && reader->nodes.count; i++) {
        const char *label = reader->options->levels.items[i].value;
        if (reader->level_seen[i])
            continue;
        const struct strings *known = &reader->first_labels;
        const char *closest = text_closest(label, known->items, known->count);
        for (size_t at = 0; at < known->count && !closest; at++)
            closest = strstr(known->items[at], label) ? known->items[at] : NULL;
        error_fail(error, STATUS_INPUT, "no schedulable node has the label \"%s\"", label);
        return closest ? error_help(error, "did you mean \"%s\"?", closest)
                       : error_help(error, "list the labels with: kubectl get nodes --show-labels");
    }
    return true;
}

// With no --levels, cliques are the one level.
static struct inventory start_inventory(struct kubernetes_reader *reader)
{
    const struct pairs *wanted = &reader->options->levels;
    struct strings levels = {0};
    uint32_t nvlink_depth = 0;
    for (uint32_t i = 0; i < wanted->count; i++) {
        LIST_ADD(reader->arena, &levels, wanted->items[i].key);
        nvlink_depth = strcmp(wanted->items[i].value, CLIQUE_LABEL) == 0 ? i + 1 : nvlink_depth;
    }
    LIST_EACH (node, &reader->nodes) {
        if (node->clique && !levels.count) {
            LIST_ADD(reader->arena, &levels, "clique");
            nvlink_depth = 1;
        }
    }
    struct inventory inventory = inventory_new(reader->arena, levels);
    inventory.cluster->nvlink_depth = nvlink_depth;
    return inventory;
}

bool kubernetes_import(struct arena *arena, const struct sources *sources,
                       const struct kubernetes_options *options, struct imported *imported,
                       struct error *error)
{
    struct imported result = {0};
    struct kubernetes_reader reader = {.arena = arena,
                                       .options = options,
                                       .imported = &result,
                                       .base_kinds = inventory_new(arena, (struct strings){0})};
    bool read = true;
    for (size_t i = 0; i < sources->count && read; i++)
        read = records_read(sources->items[i], "items", read_node, &reader, error);
    arena_free(&reader.scratch);
    if (!read || !check_levels(&reader, error))
        return false;

    struct inventory inventory = start_inventory(&reader);
    add_hosts(&reader, &inventory);
    inventory_sort(&inventory);
    if (!inventory_finish(&inventory, &result, error))
        return false;
    for (size_t i = 0; i < NOTICE_COUNT; i++)
        if (reader.notice_hosts[i].count)
            import_notice(arena, &result, "on %s, %s", import_names(arena, &reader.notice_hosts[i]),
                          notice_texts[i]);
    *imported = result;
    return true;
}

#include "workflow/import.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "config/cluster.h"
#include "config/cluster_write.h"
#include "config/import/gaps.h"
#include "config/import/hwloc.h"
#include "config/import/inventory.h"
#include "config/import/kubernetes.h"
#include "config/import/merge.h"
#include "config/import/nvidia_smi.h"
#include "config/import/slurm.h"
#include "config/source.h"
#include "cuda/discover.h"
#include "os/timed_child.h"
#include "workflow/context.h"

enum { SCONTROL_DEADLINE_MS = 60000 };

struct importing {
    struct arena *arena;
    const struct import_order *order;
    struct sources sources;
    const struct source *into; // may be NULL
    struct strings hosts;      // of --hosts, each once
    bool names_hosts;          // the sources say what their hosts are called
    struct imported imported;
};

// Options

static struct strings split_commas(struct arena *arena, const char *text)
{
    struct strings parts = {0};
    for (size_t length; text && *(text += strspn(text, ", ")); text += length) {
        length = strcspn(text, ", ");
        LIST_ADD(arena, &parts, text_copy(arena, text, length));
    }
    return parts;
}

static bool read_hosts(struct importing *importing, struct error *error)
{
    struct strings names = {0};
    struct map seen = {0};
    if (!hostlist_expand(importing->arena, importing->order->hosts, (struct place){0}, &names,
                         error))
        return false;
    LIST_EACH (name, &names) {
        uint32_t next = (uint32_t)importing->hosts.count;
        if (map_add(importing->arena, &seen, *name, strlen(*name), next) == next)
            LIST_ADD(importing->arena, &importing->hosts, *name);
    }
    return true;
}

// "rack=example.com/rack", or just a label, whose last part is then the name.
static bool read_levels(struct arena *arena, const char *text, struct pairs *levels,
                        struct error *error)
{
    struct strings parts = split_commas(arena, text);
    if (parts.count > MAX_LEVELS || (text && !parts.count))
        return error_fail(error, STATUS_INPUT, "--levels takes from 1 to %d levels", MAX_LEVELS);
    LIST_EACH (part, &parts) {
        const char *sign = strchr(*part, '='), *name = strchr(*part, '\0');
        while (name > *part && !strchr("/.", name[-1]))
            name--;
        struct pair level = {sign ? text_copy(arena, *part, (size_t)(sign - *part)) : name,
                             sign ? sign + 1 : *part};
        bool taken =
            !level.key[0] || !strcasecmp(level.key, "host") || !strcasecmp(level.key, "nvlink");
        LIST_EACH (earlier, levels)
            taken |= strcasecmp(earlier->key, level.key) == 0;
        if (taken) {
            error_fail(error, STATUS_INPUT, "\"%s\" in --levels needs another name", *part);
            return error_help(error, "names must differ, and not be host or nvlink; to name a "
                                     "label's level, write NAME=LABEL");
        }
        LIST_ADD(arena, levels, level);
    }
    return true;
}

// One kind of host

static void add_alike(struct importing *importing, struct inventory *inventory,
                      const struct host_description *host)
{
    const char *own = host->name ? host->name : "localhost";
    struct strings names = importing->hosts.count ? importing->hosts : (struct strings){&own, 1, 1};
    importing->names_hosts = host->name && !importing->hosts.count;
    inventory_add_alike(inventory, host, &names, &importing->imported);
}

static bool finish_alike(struct importing *importing, const struct host_description *host,
                         struct error *error)
{
    struct inventory inventory = inventory_new(importing->arena, (struct strings){0});
    add_alike(importing, &inventory, host);
    return inventory_finish(&inventory, &importing->imported, error);
}

// A cluster file may know this machine as `localhost`, or in another letter case.
static const char *local_name(const struct importing *importing, struct error *error)
{
    const char *name = this_host_name(importing->arena);
    if (!importing->into)
        return name;
    const struct cluster *cluster = cluster_read(importing->arena, importing->into, NULL, error);
    if (!cluster)
        return NULL;
    LIST_EACH (host, &cluster->hosts)
        if (strcasecmp(host->name, "localhost") == 0 || strcasecmp(host->name, name) == 0)
            return host->name;
    return name;
}

static bool import_local(struct importing *importing, struct error *error)
{
    struct arena *arena = importing->arena;
    const char *name = local_name(importing, error);
    const struct machine *machine = name ? machine_discover(arena, error) : NULL;
    if (!machine)
        return false;
    struct host_description host = {.name = name, .kind = machine->kind};
    uint8_t *visible = NEW_ARRAY(arena, uint8_t, host.kind.visible.count);
    host.kind.visible = (struct gpu_list){visible, 0};
    for (uint32_t i = 0; i < machine->kind.visible.count; i++) {
        uint8_t gpu = machine->kind.visible.physical[i];
        if (machine->states[gpu].fault)
            import_notice(arena, &importing->imported, "GPU %u is not offered: %s", gpu,
                          machine->states[gpu].fault);
        else
            visible[host.kind.visible.count++] = gpu;
    }
    if (machine->fabric)
        import_notice(
            arena, &importing->imported,
            "this host is in the NVLink domain %s; to use NVLink between its hosts, put "
            "them in one domain, name its level in nvlink_level, and write \"nvlink: all\"",
            machine->fabric);
    return finish_alike(importing, &host, error);
}

static bool import_nvidia_smi(struct importing *importing, struct error *error)
{
    struct host_description host;
    return nvidia_smi_import(importing->arena, &importing->sources, &host, &importing->imported,
                             error) &&
           finish_alike(importing, &host, error);
}

static bool import_hwloc(struct importing *importing, struct error *error)
{
    struct inventory inventory = inventory_new(importing->arena, (struct strings){0});
    bool several = importing->sources.count > 1;
    if (several && importing->hosts.count)
        return error_fail(error, STATUS_INPUT,
                          "--hosts goes with one file; several name their own");
    LIST_EACH (source, &importing->sources) {
        struct host_description host;
        if (!hwloc_import(importing->arena, *source, &host, &importing->imported, error))
            return false;
        if (several && !host.name) {
            error_at(error, (struct place){.source = *source}, "this file has no HostName");
            return error_help(error, "import it by itself, with --hosts NAME");
        }
        add_alike(importing, &inventory, &host);
    }
    if (several)
        inventory_sort(&inventory);
    return inventory_finish(&inventory, &importing->imported, error);
}

// Whole clusters

static bool add_output(struct importing *importing, const char *subject,
                       const struct timed_child *scontrol, struct error *error)
{
    struct arena *arena = importing->arena;
    if (!timed_child_succeeded(scontrol) &&
        !strstr(text_string(&scontrol->errors), "No topology")) {
        bool absent = scontrol->child.state == CHILD_NOT_STARTED && scontrol->child.code == ENOENT;
        error_fail(error, absent ? STATUS_INPUT : STATUS_SYSTEM, "`scontrol show %s` %s", subject,
                   timed_child_outcome(arena, scontrol));
        return error_help(error,
                          "or name the files: dpengine import slurm slurm.conf topology.conf");
    }
    const struct source *source =
        source_from_bytes(arena, text_format(arena, "<scontrol show %s>", subject),
                          text_string(&scontrol->output), scontrol->output.length, error);
    if (source)
        LIST_ADD(arena, &importing->sources, source);
    return source;
}

static bool ask_scontrol(struct importing *importing, struct error *error)
{
    // These would cut the topology's lines short, or change their form.
    static const char *const unset[] = {"SLURM_TOPO_LEN", "SLURM_JSON", "SLURM_YAML"};
    struct arena *arena = importing->arena;
    struct timed_child queries[] = {{.deadline_ms = SCONTROL_DEADLINE_MS},
                                    {.deadline_ms = SCONTROL_DEADLINE_MS}};
    struct timed_child *nodes = &queries[0], *topology = &queries[1];
    CHILD_ADD_WORDS(arena, &nodes->child, "scontrol", "show", "nodes");
    CHILD_ADD_WORDS(arena, &topology->child, "scontrol", "show", "topology");
    for (size_t i = 0; i < COUNT_OF(unset); i++)
        child_set_variable(arena, &topology->child, unset[i], NULL);
    timed_children_run(arena, queries, COUNT_OF(queries));
    return add_output(importing, "nodes", nodes, error) &&
           add_output(importing, "topology", topology, error);
}

static bool rename_levels(struct importing *importing, struct error *error)
{
    struct strings *names = &importing->imported.cluster->levels;
    struct pairs levels = {0};
    if (!read_levels(importing->arena, importing->order->levels, &levels, error))
        return false;
    if (levels.count && levels.count != names->count)
        return error_fail(error, STATUS_INPUT,
                          "--levels gives %zu name%s, and the topology has %zu%s%s", levels.count,
                          text_plural(levels.count), names->count, names->count ? ": " : "",
                          text_join(importing->arena, names, ","));
    for (size_t i = 0; i < levels.count; i++)
        names->items[i] = levels.items[i].key;
    return true;
}

static bool finish_cluster(struct importing *importing, struct error *error)
{
    importing->names_hosts = true;
    return !importing->hosts.count ||
           import_narrow(importing->arena, &importing->hosts, &importing->imported, error);
}

static bool import_slurm(struct importing *importing, struct error *error)
{
    struct slurm_options options = {.topology = importing->order->topology};
    if ((!importing->sources.count && !ask_scontrol(importing, error)) ||
        !slurm_import(importing->arena, &importing->sources, &options, &importing->imported, error))
        return false;
    struct strings *levels = &importing->imported.cluster->levels;
    bool has_blocks = levels->count && text_equal(levels->items[levels->count - 1], "block");
    if (!rename_levels(importing, error))
        return false;
    if (has_blocks && !importing->order->into)
        import_notice(
            importing->arena, &importing->imported,
            "if each block is one NVLink domain, as an NVL72 rack is, add \"nvlink_level: "
            "%s\", and \"nvlink: all\" under \"gpus\"",
            levels->items[levels->count - 1]);
    return finish_cluster(importing, error);
}

static bool import_kubernetes(struct importing *importing, struct error *error)
{
    struct kubernetes_options options = {
        .labels = split_commas(importing->arena, importing->order->labels)};
    return read_levels(importing->arena, importing->order->levels, &options.levels, error) &&
           kubernetes_import(importing->arena, &importing->sources, &options, &importing->imported,
                             error) &&
           finish_cluster(importing, error);
}

// The steps

static const struct kind {
    const char *name;
    bool (*import)(struct importing *importing, struct error *error);
    const char *producer; // of its input, for a kind that needs some
    const char *options;  // those that it takes besides --hosts and --into
} kinds[] = {
    {"local", import_local, NULL, ""},
    {"nvidia-smi", import_nvidia_smi, "nvidia-smi topo -m", ""},
    {"hwloc", import_hwloc, "lstopo --of xml", ""},
    {"slurm", import_slurm, NULL, "--levels --topology"},
    {"kubernetes", import_kubernetes, "kubectl get nodes -o json", "--levels --labels"},
};

static bool check_order(const struct kind *kind, const struct import_order *order,
                        struct error *error)
{
    const struct pair options[] = {
        {"--levels", order->levels}, {"--labels", order->labels}, {"--topology", order->topology}};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].value && !strstr(kind->options, options[i].key))
            return error_fail(error, STATUS_INPUT, "import %s does not take %s", kind->name,
                              options[i].key);
    if (kind->import == import_local && order->paths.count)
        return error_fail(error, STATUS_INPUT,
                          "import local reads this machine, and takes no file");
    if (kind->producer && !order->paths.count) {
        error_fail(error, STATUS_INPUT, "import %s needs a file, or - for standard input",
                   kind->name);
        return error_help(error, "%s | dpengine import %s -", kind->producer, kind->name);
    }
    size_t inputs = text_equal(order->into, "-");
    for (size_t i = 0; i < order->paths.count; i++)
        inputs += text_equal(order->paths.items[i], "-");
    return inputs < 2 || error_fail(error, STATUS_INPUT, "standard input can be read only once");
}

static bool read_sources(struct importing *importing, struct error *error)
{
    for (size_t i = 0; i < importing->order->paths.count; i++) {
        const struct source *source =
            source_read(importing->arena, importing->order->paths.items[i], error);
        if (!source)
            return false;
        LIST_ADD(importing->arena, &importing->sources, source);
    }
    return true;
}

// The reader has limits and rules of its own, such as that no two hosts share a UUID.
static const char *write_checked(struct arena *arena, const struct cluster *cluster,
                                 struct error *error)
{
    const char *text = cluster_write(arena, cluster);
    const struct source *source = source_from_bytes(arena, "<result>", text, strlen(text), error);
    if (source && cluster_read(arena, source, NULL, error))
        return text;
    error_note(error, "this is in the cluster file that the import would have printed");
    return NULL;
}

const char *import_cluster(struct arena *arena, const struct import_order *order,
                           struct strings *notices, struct error *error)
{
    const struct kind *kind = kinds;
    while (kind + 1 < kinds + COUNT_OF(kinds) && strcasecmp(kind->name, order->kind) != 0)
        kind++;
    struct importing importing = {.arena = arena, .order = order};
    if (!check_order(kind, order, error) || (order->hosts && !read_hosts(&importing, error)) ||
        (order->into && !(importing.into = source_read(arena, order->into, error))) ||
        !read_sources(&importing, error) || !kind->import(&importing, error) ||
        (order->into &&
         !import_merge(arena, importing.into, importing.names_hosts, &importing.imported, error)))
        return NULL;
    import_report_gaps(arena, &importing.imported);
    const char *text = write_checked(arena, importing.imported.cluster, error);
    if (text)
        *notices = importing.imported.notices;
    return text;
}

#include "workflow/import.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/hostlist.h"
#include "config/cluster.h"
#include "config/cluster_write.h"
#include "config/hostfile.h"
#include "config/import/aws.h"
#include "config/import/gaps.h"
#include "config/import/hwloc.h"
#include "config/import/infiniband.h"
#include "config/import/inventory.h"
#include "config/import/kubernetes.h"
#include "config/import/merge.h"
#include "config/import/nvidia_smi.h"
#include "config/import/slurm.h"
#include "config/source.h"
#include "os/timed_child.h"
#include "workflow/context.h"
#include "workflow/pool/import_hosts.h"

enum { SCONTROL_DEADLINE_MS = 60000 };

struct cluster_import {
    struct arena *arena;
    const struct import_arguments *arguments;
    struct sources sources;
    const struct source *into; // may be NULL
    struct strings hosts;      // of --hosts, or for ssh of the operands; each once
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

static void keep_hosts(struct cluster_import *import, const struct strings *names)
{
    struct map seen = {0};
    LIST_EACH (name, names) {
        uint32_t next = (uint32_t)import->hosts.count;
        if (map_add(import->arena, &seen, *name, strlen(*name), next) == next)
            LIST_ADD(import->arena, &import->hosts, *name);
    }
}

static bool read_hosts(struct cluster_import *import, const char *list, struct error *error)
{
    struct strings names = {0};
    if (!hostlist_expand(import->arena, list, (struct place){0}, &names, error))
        return false;
    keep_hosts(import, &names);
    return true;
}

// No host's name is "-", or has a slash.
static bool read_ssh_operand(struct arena *arena, const char *operand, struct strings *names,
                             struct error *error)
{
    if (text_equal(operand, "-") || strchr(operand, '/')) {
        const struct source *source = source_read(arena, operand, error);
        return source && hostfile_read_names(arena, source, names, error);
    }
    return hostlist_expand(arena, operand, (struct place){0}, names, error) ||
           (strpbrk(operand, "@:") &&
            error_help(error, "give the host alone, and its User or Port in ~/.ssh/config"));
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

static void add_alike(struct cluster_import *import, struct inventory *inventory,
                      const struct host_description *host)
{
    const char *own = host->name ? host->name : "localhost";
    struct strings names = import->hosts.count ? import->hosts : (struct strings){&own, 1, 1};
    import->names_hosts = host->name && !import->hosts.count;
    inventory_add_alike(inventory, host, &names, &import->imported);
}

static bool finish_alike(struct cluster_import *import, const struct host_description *host,
                         struct error *error)
{
    struct inventory inventory = inventory_new(import->arena, (struct strings){0});
    add_alike(import, &inventory, host);
    return inventory_finish(&inventory, &import->imported, error);
}

// A cluster file may know this machine as `localhost`, or in another letter case.
static const char *local_name(const struct cluster_import *import, struct error *error)
{
    const char *name = this_host_name(import->arena);
    if (!import->into)
        return name;
    const struct cluster *cluster = cluster_read(import->arena, import->into, NULL, error);
    if (!cluster)
        return NULL;
    LIST_EACH (host, &cluster->hosts)
        if (strcasecmp(host->name, "localhost") == 0 || strcasecmp(host->name, name) == 0)
            return host->name;
    return name;
}

static bool import_local(struct cluster_import *import, struct error *error)
{
    struct arena *arena = import->arena;
    const char *name = local_name(import, error);
    const struct machine *machine = name ? machine_discover(arena, error) : NULL;
    if (!machine)
        return false;
    struct host_description host = {
        name, .kind = import_hosts_kind(arena, machine, "", &import->imported)};
    return finish_alike(import, &host, error);
}

static bool import_ssh(struct cluster_import *import, struct error *error)
{
    const struct strings *operands = &import->arguments->paths;
    struct strings names = {0};
    LIST_EACH (operand, operands)
        if (!read_ssh_operand(import->arena, *operand, &names, error))
            return false;
    keep_hosts(import, &names);
    import->names_hosts = true;
    if (import_hosts_ask(import->arena, &import->hosts, &import->imported, error))
        return true;
    const char *only = operands->count == 1 ? operands->items[0] : "/";
    return !strchr(only, '/') && access(only, R_OK) == 0 &&
           error_help(error, "to read the hosts from that file, write ./%s", only);
}

static bool import_nvidia_smi(struct cluster_import *import, struct error *error)
{
    struct host_description host;
    return nvidia_smi_import(import->arena, &import->sources, &host, &import->imported, error) &&
           finish_alike(import, &host, error);
}

static bool import_hwloc(struct cluster_import *import, struct error *error)
{
    struct inventory inventory = inventory_new(import->arena, (struct strings){0});
    bool several = import->sources.count > 1;
    if (several && import->hosts.count)
        return error_fail(error, STATUS_INPUT,
                          "--hosts goes with one file; several name their own");
    LIST_EACH (source, &import->sources) {
        struct host_description host;
        if (!hwloc_import(import->arena, *source, &host, &import->imported, error))
            return false;
        if (several && !host.name) {
            error_at(error, (struct place){.source = *source}, "this file has no HostName");
            return error_help(error, "import it by itself, with --hosts NAME");
        }
        add_alike(import, &inventory, &host);
    }
    if (several)
        inventory_sort(&inventory);
    return inventory_finish(&inventory, &import->imported, error);
}

// Whole clusters

static bool add_output(struct cluster_import *import, const char *subject,
                       const struct timed_child *scontrol, struct error *error)
{
    struct arena *arena = import->arena;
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
        LIST_ADD(arena, &import->sources, source);
    return source;
}

static bool ask_scontrol(struct cluster_import *import, struct error *error)
{
    // These would cut the topology's lines short, or change their form.
    static const char *const unset[] = {"SLURM_TOPO_LEN", "SLURM_JSON", "SLURM_YAML"};
    struct arena *arena = import->arena;
    const char *subjects[] = {"nodes", import->arguments->topology ? "topoconf" : "topology",
                              "config"};
    struct timed_child queries[COUNT_OF(subjects)] = {0};
    // Without --all, the hosts of hidden partitions would be missing.
    CHILD_ADD_WORDS(arena, &queries[0].child, "scontrol", "--all", "show", subjects[0]);
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        queries[i].deadline_ms = SCONTROL_DEADLINE_MS;
        if (i > 0)
            CHILD_ADD_WORDS(arena, &queries[i].child, "scontrol", "show", subjects[i]);
        for (size_t j = 0; j < COUNT_OF(unset); j++)
            child_set_variable(arena, &queries[i].child, unset[j], NULL);
    }
    timed_children_run(arena, queries, COUNT_OF(queries));
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        if (!add_output(import, subjects[i], &queries[i], error))
            return false;
    return true;
}

static bool rename_levels(struct cluster_import *import, struct error *error)
{
    struct strings *names = &import->imported.cluster->levels;
    struct pairs levels = {0};
    if (!read_levels(import->arena, import->arguments->levels, &levels, error))
        return false;
    if (levels.count && levels.count != names->count)
        return error_fail(error, STATUS_INPUT,
                          "--levels gives %zu name%s, and the topology has %zu%s%s", levels.count,
                          text_plural(levels.count), names->count, names->count ? ": " : "",
                          text_join(import->arena, names, ","));
    for (size_t i = 0; i < levels.count; i++)
        names->items[i] = levels.items[i].key;
    import->imported.has_named_levels = levels.count > 0;
    return true;
}

static bool finish_cluster(struct cluster_import *import, struct error *error)
{
    import->names_hosts = true;
    return !import->hosts.count ||
           import_narrow(import->arena, &import->hosts, &import->imported, error);
}

static bool import_slurm(struct cluster_import *import, struct error *error)
{
    struct slurm_options options = {.topology = import->arguments->topology};
    if ((!import->sources.count && !ask_scontrol(import, error)) ||
        !slurm_import(import->arena, &import->sources, &options, &import->imported, error))
        return false;
    struct strings *levels = &import->imported.cluster->levels;
    bool has_blocks = levels->count && text_equal(levels->items[levels->count - 1], "block");
    if (!rename_levels(import, error))
        return false;
    if (has_blocks && !import->arguments->into)
        import_notice(
            import->arena, &import->imported,
            "if each block is one NVLink domain, as an NVL72 rack is, add \"nvlink_level: "
            "%s\", and \"nvlink: all\" under \"gpus\"",
            levels->items[levels->count - 1]);
    return finish_cluster(import, error);
}

static bool import_kubernetes(struct cluster_import *import, struct error *error)
{
    struct kubernetes_options options = {
        .labels = split_commas(import->arena, import->arguments->labels),
        .tolerated = split_commas(import->arena, import->arguments->tolerate),
        .gpu_resources = split_commas(import->arena, import->arguments->gpu_resource)};
    return read_levels(import->arena, import->arguments->levels, &options.levels, error) &&
           kubernetes_import(import->arena, &import->sources, &options, &import->imported, error) &&
           finish_cluster(import, error);
}

// The network

// The hosts that a level's one figure must be right for: those of --hosts, or else the cluster
// file's that have GPUs, or else all of the file's.
static bool find_wanted_hosts(const struct cluster_import *import, struct strings *wanted,
                              struct error *error)
{
    *wanted = import->hosts;
    if (wanted->count || !import->into)
        return true;
    const struct cluster *cluster = cluster_read(import->arena, import->into, NULL, error);
    for (int pass = 0; cluster && pass < 2 && !wanted->count; pass++)
        for (uint32_t host = 0; host < cluster->hosts.count; host++)
            if (pass || cluster_kind(cluster, host)->gpus->count)
                LIST_ADD(import->arena, wanted, cluster->hosts.items[host].name);
    return cluster;
}

static bool import_infiniband(struct cluster_import *import, struct error *error)
{
    struct strings wanted;
    return find_wanted_hosts(import, &wanted, error) &&
           infiniband_import(import->arena, &import->sources, &wanted, &import->imported, error) &&
           rename_levels(import, error) && finish_cluster(import, error);
}

static bool import_aws(struct cluster_import *import, struct error *error)
{
    return aws_import(import->arena, &import->sources, &import->imported, error) &&
           rename_levels(import, error) && finish_cluster(import, error);
}

// The steps

static const struct import_kind {
    const char *name;
    bool (*read)(struct cluster_import *import, struct error *error);
    const char *producer; // of its input, for a kind that needs some
    const char *options;  // those that it takes besides --hosts and --into
} kinds[] = {
    {"local", import_local, NULL, ""},
    {"ssh", import_ssh, NULL, ""},
    {"nvidia-smi", import_nvidia_smi, "nvidia-smi topo -m", ""},
    {"hwloc", import_hwloc, "lstopo --of xml", ""},
    {"slurm", import_slurm, NULL, "--levels --topology"},
    {"kubernetes", import_kubernetes, "kubectl get nodes,pods -A -o json",
     "--levels --labels --tolerate --gpu-resource"},
    {"infiniband", import_infiniband, "ibnetdiscover", "--levels"},
    {"aws", import_aws, "aws ec2 describe-instance-topology --output json", "--levels"},
};

static bool check_arguments(const struct import_kind *kind,
                            const struct import_arguments *arguments, struct error *error)
{
    const struct pair options[] = {{"--levels", arguments->levels},
                                   {"--labels", arguments->labels},
                                   {"--topology", arguments->topology},
                                   {"--tolerate", arguments->tolerate},
                                   {"--gpu-resource", arguments->gpu_resource}};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].value && !strstr(kind->options, options[i].key))
            return error_fail(error, STATUS_INPUT, "import %s does not take %s", kind->name,
                              options[i].key);
    if (kind->read == import_local && arguments->paths.count)
        return error_fail(error, STATUS_INPUT,
                          "import local reads this machine, and takes no file");
    if (kind->read == import_ssh && (!arguments->paths.count || arguments->hosts)) {
        error_fail(error, STATUS_INPUT, "import ssh needs the hosts to ask%s",
                   arguments->hosts ? ", without --hosts" : "");
        return error_help(error, "dpengine import ssh 'lab[1-3]' bigbox");
    }
    if (kind->producer && !arguments->paths.count) {
        error_fail(error, STATUS_INPUT, "import %s needs a file, or - for standard input",
                   kind->name);
        return error_help(error, "%s | dpengine import %s -", kind->producer, kind->name);
    }
    size_t inputs = text_equal(arguments->into, "-");
    for (size_t i = 0; i < arguments->paths.count; i++)
        inputs += text_equal(arguments->paths.items[i], "-");
    return inputs < 2 || error_fail(error, STATUS_INPUT, "standard input can be read only once");
}

static bool read_sources(struct cluster_import *import, const struct import_kind *kind,
                         struct error *error)
{
    if (kind->read == import_ssh)
        return true;
    for (size_t i = 0; i < import->arguments->paths.count; i++) {
        const struct source *source =
            source_read(import->arena, import->arguments->paths.items[i], error);
        if (!source && kind->read == import_kubernetes && strstr(error->message, "the limit"))
            error_help(error,
                       "import the parts that this writes: %s | jq -c '.items[]' | split -C 60m",
                       kind->producer);
        if (!source)
            return false;
        LIST_ADD(import->arena, &import->sources, source);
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

const char *import_cluster(struct arena *arena, const struct import_arguments *arguments,
                           struct strings *notices, struct error *error)
{
    const struct import_kind *kind = kinds;
    while (kind + 1 < kinds + COUNT_OF(kinds) && strcasecmp(kind->name, arguments->kind) != 0)
        kind++;
    struct cluster_import import = {.arena = arena, .arguments = arguments};
    if (!check_arguments(kind, arguments, error) ||
        (arguments->hosts && !read_hosts(&import, arguments->hosts, error)) ||
        (arguments->into && !(import.into = source_read(arena, arguments->into, error))) ||
        !read_sources(&import, kind, error) || !kind->read(&import, error) ||
        (arguments->into &&
         !import_merge(arena, import.into, import.names_hosts, &import.imported, error)))
        return NULL;
    import_report_gaps(arena, &import.imported);
    const char *text = write_checked(arena, import.imported.cluster, error);
    if (text)
        *notices = import.imported.notices;
    return text;
}

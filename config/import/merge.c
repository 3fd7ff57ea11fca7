#include "config/import/merge.h"

#include <string.h>

#include "config/cluster.h"
#include "config/field.h"
#include "config/import/inventory.h"
#include "config/import/merge_host.h"
#include "config/import/merge_levels.h"
#include "engine/pods.h"

struct merged_kind {
    uint32_t index;
    bool nvlink_changed, nvlink_unstated;
};

struct cluster_merger {
    struct arena *arena;
    const struct source *source;
    const struct yaml_node *root;
    const struct cluster *known, *added;
    struct imported *imported;
    struct inventory inventory;
    struct map pcie_only;
    LIST(struct merged_kind) kinds;
    struct map kind_pairs;
    struct strings changed, unstated, unjoined;
};

// Where the cluster file gives a host's GPUs.
static struct place known_place(const struct cluster_merger *merger, uint32_t host)
{
    const struct yaml_node *entries = yaml_get(merger->root, "hosts");
    struct error ignored = {.arena = merger->arena};
    size_t count = 0;
    for (uint32_t i = 0; entries && entries->kind == NODE_LIST && i < entries->count; i++) {
        const struct yaml_node *entry = entries->items[i], *gpus = yaml_get(entry, "gpus");
        struct field names = {.name = "names", .node = yaml_get(entry, "names")};
        if (!names.node || !field_count_hosts(names, &count, &ignored))
            break;
        gpus = gpus ? gpus : yaml_get(yaml_get(merger->root, "defaults"), "gpus");
        if (host < count)
            return (gpus ? gpus : entry)->place;
    }
    return (struct place){.source = merger->source};
}

static const struct merged_kind *merge_kinds(struct cluster_merger *merger, uint32_t known,
                                             uint32_t added, struct error *error)
{
    struct arena *arena = merger->arena;
    const struct host *host = &merger->known->hosts.items[known];
    uint32_t key[] = {host->kind,
                      added == NO_HOST ? NO_HOST : merger->added->hosts.items[added].kind,
                      import_set_has(&merger->pcie_only, host->name)};
    uint32_t found = map_find(&merger->kind_pairs, key, sizeof key);
    if (found != MAP_ABSENT)
        return &merger->kinds.items[found];

    struct host_merge merge = {.known = cluster_kind(merger->known, known),
                               .gpus_unstated = merger->imported->gpus_unstated,
                               .pcie_only = key[2],
                               .has_nvlink_level = merger->inventory.cluster->nvlink_depth};
    merge.merged = *merge.known;
    if (added != NO_HOST) {
        merge.added = cluster_kind(merger->added, added);
        merge.gpus_unstated |= merger->imported->is_network && !merge.added->gpus->count;
        if (!host_merge(arena, &merge)) {
            error_at(error, merger->imported->places[added], "this gives \"%s\" %s", host->name,
                     merge.added_says);
            error_other(error, known_place(merger, known), "but here it has %s", merge.known_says);
            error_help(error, "correct the cluster file, or name only the right hosts in --hosts");
            return NULL;
        }
    }
    found = map_add(arena, &merger->kind_pairs, COPY_ARRAY(arena, key, COUNT_OF(key)), sizeof key,
                    (uint32_t)merger->kinds.count);
    LIST_ADD(arena, &merger->kinds,
             (struct merged_kind){inventory_kind(&merger->inventory, merge.merged),
                                  merge.nvlink_changed, merge.nvlink_unstated});
    return &merger->kinds.items[found];
}

static bool add_known_host(struct cluster_merger *merger, uint32_t host, struct error *error)
{
    struct arena *arena = merger->arena;
    const char *name = merger->known->hosts.items[host].name;
    uint32_t added = cluster_find_host(merger->added, name);
    const struct merged_kind *kind = merge_kinds(merger, host, added, error);
    if (!kind)
        return false;
    const struct cluster *result = merger->inventory.cluster;
    const struct gpu_set *gpus = result->kinds.items[kind->index].gpus;
    if (kind->nvlink_changed)
        LIST_ADD(arena, &merger->changed, name);
    if (kind->nvlink_unstated)
        LIST_ADD(arena, &merger->unstated, name);
    if (added != NO_HOST && result->nvlink_depth && !gpus->nvlink_all && import_has_nvlink(gpus))
        LIST_ADD(arena, &merger->unjoined, name);
    bool moves = added != NO_HOST && (merger->added->levels.count || merger->imported->is_network);
    inventory_add_from(&merger->inventory, moves ? merger->added : merger->known,
                       moves ? added : host, kind->index, (struct place){.source = merger->source});
    return true;
}

// Returns how many of the import's hosts the cluster file lacks.
static size_t add_new_hosts(struct cluster_merger *merger, bool adds_hosts)
{
    struct arena *arena = merger->arena;
    const struct cluster *added = merger->added;
    uint32_t *kinds = NEW_ARRAY(arena, uint32_t, added->kinds.count); // each plus one
    struct strings names = {0};
    for (uint32_t i = 0; i < added->hosts.count; i++) {
        const struct host *host = &added->hosts.items[i];
        if (cluster_find_host(merger->known, host->name) != NO_HOST)
            continue;
        LIST_ADD(arena, &names, host->name);
        if (!adds_hosts)
            continue;
        if (!kinds[host->kind])
            kinds[host->kind] = inventory_kind(&merger->inventory, *cluster_kind(added, i)) + 1;
        inventory_add_from(&merger->inventory, added, i, kinds[host->kind] - 1,
                           merger->imported->places[i]);
        if (import_set_has(&merger->pcie_only, host->name))
            LIST_ADD(arena, &merger->unstated, host->name);
    }
    bool alone = adds_hosts && merger->known->levels.count && !added->levels.count;
    if (names.count)
        import_notice(arena, merger->imported, "not in %s, and so %s: %s", merger->source->path,
                      alone        ? "added, each alone in its domain"
                      : adds_hosts ? "added"
                                   : "passed over",
                      import_names(arena, &names));
    return names.count;
}

// The file's account of a host's pods stays unless the import has one.
static const struct pods *merge_pods(const struct cluster_merger *merger)
{
    const struct pods *known = merger->known->pods, *added = merger->added->pods;
    if (!known || !added)
        return added ? added : known;
    struct pods *pods = NEW(merger->arena, struct pods);
    struct strings hosts = {0};
    pods->finished = added->finished;
    LIST_EACH (use, &added->uses) {
        LIST_ADD(merger->arena, &pods->uses, *use);
        LIST_ADD(merger->arena, &hosts, use->host);
    }
    struct map listed = import_name_set(merger->arena, &hosts);
    LIST_EACH (use, &known->uses)
        if (!import_set_has(&listed, use->host) &&
            cluster_find_host(merger->added, use->host) == NO_HOST)
            LIST_ADD(merger->arena, &pods->uses, *use);
    return pods;
}

static bool start_inventory(struct cluster_merger *merger, struct error *error)
{
    struct arena *arena = merger->arena;
    const struct cluster *known = merger->known, *added = merger->added;
    const char *ours = text_join(arena, &known->levels, ","),
               *theirs = text_join(arena, &added->levels, ",");
    bool is_network = merger->imported->is_network;
    if (!is_network && ours[0] && theirs[0] && strcmp(ours, theirs) != 0) {
        const struct yaml_node *levels = yaml_get(merger->root, "levels");
        error_at(error, (levels ? levels : merger->root)->place,
                 "the import's levels are %s, not these", theirs);
        return error_help(error, "give it the same names with --levels");
    }
    merger->inventory =
        inventory_like(arena, is_network || (theirs[0] && !ours[0]) ? added : known);
    struct cluster *result = merger->inventory.cluster;
    result->name = known->name ? known->name : added->name;
    result->launcher = known->launcher ? known->launcher : added->launcher;
    result->is_example = known->is_example;
    result->pods = merge_pods(merger);
    if (!result->nvlink_depth)
        result->nvlink_depth = added->nvlink_depth;
    result->rails = merger->imported->has_uplinks ? added->rails : known->rails;
    return true;
}

static void add_notices(const struct cluster_merger *merger, const struct place *places)
{
    struct arena *arena = merger->arena;
    if (merger->changed.count) {
        const char *first = merger->changed.items[0];
        import_notice(
            arena, merger->imported, "on %s, the NVLinks of %s replace those of %s",
            import_names(arena, &merger->changed),
            import_line(arena, places[cluster_find_host(merger->added, first)]),
            import_line(arena, known_place(merger, cluster_find_host(merger->known, first))));
    }
    if (merger->unjoined.count)
        import_notice(arena, merger->imported,
                      "on %s, NVLink stays within each host; if it spans the nvlink_level, write "
                      "\"nvlink: all\" in place of \"links\"",
                      import_names(arena, &merger->unjoined));
}

bool import_merge(struct arena *arena, const struct source *cluster_file, bool adds_hosts,
                  struct imported *imported, struct error *error)
{
    struct imported result = *imported;
    struct cluster_merger merger = {arena, cluster_file, yaml_read(arena, cluster_file, error),
                                    .imported = &result,
                                    .pcie_only = import_name_set(arena, &imported->pcie_only)};
    if (!merger.root || !(merger.known = cluster_read_node(arena, merger.root, NULL, error)) ||
        (result.is_network &&
         !import_merge_levels(arena, merger.known, cluster_file->path, &result, error)))
        return false;
    merger.added = result.cluster;
    if (!start_inventory(&merger, error))
        return false;
    struct map withheld = import_name_set(arena, &imported->withheld);
    for (uint32_t host = 0; host < merger.known->hosts.count; host++)
        if (!import_set_has(&withheld, merger.known->hosts.items[host].name) &&
            !add_known_host(&merger, host, error))
            return false;
    if (add_new_hosts(&merger, adds_hosts) == merger.added->hosts.count && !adds_hosts) {
        error_fail(error, STATUS_INPUT, "%s has no host \"%s\"", cluster_file->path,
                   merger.added->hosts.items[0].name);
        return error_help(error, "name the hosts that look like this, as in --hosts %s",
                          merger.known->hosts.items[0].name);
    }
    add_notices(&merger, result.places);
    // Hosts that have just got their domains are not yet in their order.
    if (merger.added->levels.count && !merger.known->levels.count)
        inventory_sort(&merger.inventory);
    result.pcie_only = merger.unstated;
    result.gpus_unstated = false;
    if (!inventory_finish(&merger.inventory, &result, error))
        return false;
    *imported = result;
    return true;
}

bool import_narrow(struct arena *arena, const struct strings *hosts, struct imported *imported,
                   struct error *error)
{
    const struct cluster *cluster = imported->cluster;
    struct map wanted = import_name_set(arena, hosts);
    struct map withheld = import_name_set(arena, &imported->withheld);
    struct imported result = *imported;
    struct strings absent = {0};
    result.withheld = (struct strings){0};
    for (size_t i = 0; i < hosts->count; i++) {
        if (import_set_has(&withheld, hosts->items[i]))
            LIST_ADD(arena, &result.withheld, hosts->items[i]);
        else if (cluster_find_host(cluster, hosts->items[i]) == NO_HOST)
            LIST_ADD(arena, &absent, hosts->items[i]);
    }
    if (absent.count)
        return error_fail(error, STATUS_INPUT, "--hosts names what the import lacks: %s",
                          import_names(arena, &absent));

    struct inventory inventory = inventory_like(arena, cluster);
    inventory.cluster->kinds = cluster->kinds;
    for (uint32_t i = 0; i < cluster->hosts.count; i++)
        if (import_set_has(&wanted, cluster->hosts.items[i].name))
            inventory_add_from(&inventory, cluster, i, cluster->hosts.items[i].kind,
                               imported->places[i]);
    if (!inventory_finish(&inventory, &result, error))
        return false;
    *imported = result;
    return true;
}

#include "config/import/inventory.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "config/cluster_write.h"

struct inventory inventory_new(struct arena *arena, struct strings levels)
{
    struct inventory inventory = {.arena = arena, .cluster = cluster_new(arena)};
    inventory.cluster->levels = levels;
    return inventory;
}

struct inventory inventory_like(struct arena *arena, const struct cluster *cluster)
{
    struct inventory inventory = inventory_new(arena, cluster->levels);
    struct cluster *like = inventory.cluster;
    like->name = cluster->name;
    like->nvlink_depth = cluster->nvlink_depth;
    like->pods = cluster->pods;
    like->launcher = cluster->launcher;
    like->is_example = cluster->is_example;
    like->rails = cluster->rails;
    memcpy(like->oversubscription, cluster->oversubscription, sizeof like->oversubscription);
    return inventory;
}

uint32_t inventory_kind(struct inventory *inventory, struct host_kind kind)
{
    const char *text = cluster_write_kind(inventory->arena, &kind);
    uint32_t next = (uint32_t)inventory->cluster->kinds.count;
    uint32_t index = map_add(inventory->arena, &inventory->kinds, text, strlen(text), next);
    return index == next ? cluster_add_kind(inventory->arena, inventory->cluster, kind) : index;
}

void inventory_add(struct inventory *inventory, const char *name, uint32_t kind,
                   const char *const *path, struct place place)
{
    const char *whole[MAX_LEVELS];
    for (size_t level = 0; level < inventory->cluster->levels.count; level++)
        whole[level] =
            path && path[level] ? path[level] : text_format(inventory->arena, "only-%s", name);
    uint32_t domain = cluster_add_domain(inventory->arena, inventory->cluster, whole);
    LIST_ADD(inventory->arena, &inventory->hosts,
             (struct inventory_host){{name, kind, domain}, place});
}

void inventory_add_from(struct inventory *inventory, const struct cluster *cluster, uint32_t host,
                        uint32_t kind, struct place place)
{
    const char *path[MAX_LEVELS] = {0};
    uint32_t domain = cluster->hosts.items[host].domain;
    for (size_t level = cluster->levels.count; level-- > 0;) {
        path[level] = cluster->domains.items[domain].name;
        domain = cluster->domains.items[domain].parent;
    }
    inventory_add(inventory, cluster->hosts.items[host].name, kind, path, place);
}

// Where each domain and kind first comes among the hosts in the order of their names; from 1.
struct first_positions {
    const struct domain *domains;
    size_t *of_domain, *of_kind;
};

static int compare_names(const void *a, const void *b)
{
    const struct inventory_host *p = a, *q = b;
    int order = strverscmp(p->host.name, q->host.name);
    return order ? order : (p->place.line > q->place.line) - (p->place.line < q->place.line);
}

static int compare_groups(const void *a, const void *b, void *context)
{
    const struct first_positions *firsts = context;
    const struct inventory_host *p = a, *q = b;
    uint32_t i = p->host.domain, j = q->host.domain;
    while (firsts->domains[i].parent != firsts->domains[j].parent) {
        i = firsts->domains[i].parent;
        j = firsts->domains[j].parent;
    }
    if (i != j)
        return firsts->of_domain[i] < firsts->of_domain[j] ? -1 : 1;
    if (p->host.kind != q->host.kind)
        return firsts->of_kind[p->host.kind] < firsts->of_kind[q->host.kind] ? -1 : 1;
    return compare_names(a, b);
}

void inventory_sort(struct inventory *inventory)
{
    struct inventory_host *hosts = inventory->hosts.items;
    size_t count = inventory->hosts.count;
    if (count < 2)
        return;
    qsort(hosts, count, sizeof *hosts, compare_names);

    const struct cluster *cluster = inventory->cluster;
    struct first_positions firsts = {cluster->domains.items,
                                     NEW_ARRAY(inventory->arena, size_t, cluster->domains.count),
                                     NEW_ARRAY(inventory->arena, size_t, cluster->kinds.count)};
    for (size_t i = count; i > 0; i--) {
        firsts.of_kind[hosts[i - 1].host.kind] = i;
        for (uint32_t domain = hosts[i - 1].host.domain; domain != ROOT_DOMAIN;
             domain = firsts.domains[domain].parent)
            firsts.of_domain[domain] = i;
    }
    qsort_r(hosts, count, sizeof *hosts, compare_groups, &firsts);
}

bool inventory_finish(struct inventory *inventory, struct imported *imported, struct error *error)
{
    struct arena *arena = inventory->arena;
    if (!inventory->hosts.count && imported->withheld.count)
        return error_fail(error, STATUS_INPUT, "every host is down, drained or unschedulable: %s",
                          import_names(arena, &imported->withheld));
    if (!inventory->hosts.count)
        return error_fail(error, STATUS_INPUT, "there is no host to import");
    if (inventory->hosts.count > MAX_HOSTS)
        return error_fail(error, STATUS_INPUT, "there are more hosts than the limit of 1,048,576");

    struct place *places = NEW_ARRAY(arena, struct place, inventory->hosts.count);
    for (size_t i = 0; i < inventory->hosts.count; i++) {
        const struct inventory_host *entry = &inventory->hosts.items[i];
        places[i] = entry->place;
        if (!cluster_add_host(arena, inventory->cluster, entry->host)) {
            error_at(error, entry->place, "the host \"%s\" is described twice", entry->host.name);
            return error_other(error,
                               places[cluster_find_host(inventory->cluster, entry->host.name)],
                               "it is also described here");
        }
    }
    imported->cluster = inventory->cluster;
    imported->places = places;
    return true;
}

static bool is_uuid(const char *text)
{
    if (strncasecmp(text, "GPU-", 4) != 0 && strncasecmp(text, "MIG-", 4) != 0)
        return false;
    // Older drivers name an instance "MIG-GPU-<uuid>/1/0".
    text += strncasecmp(text + 4, "GPU-", 4) == 0 ? 8 : 4;
    return text[0] && !text[strspn(text, "0123456789abcdefABCDEF-/")];
}

// Holds and drains follow a UUID, so no two GPUs may have the same. Returns why these would.
static const char *uuid_fault(const struct gpu_set *set, size_t host_count)
{
    for (uint32_t i = 0; i < set->count; i++) {
        const char *uuid = set->gpus[i].uuid;
        if (uuid && host_count > 1)
            return "they belong to one host, and --hosts names several";
        if (uuid && !is_uuid(uuid))
            return "they have been masked";
        for (uint32_t earlier = 0; uuid && earlier < i; earlier++)
            if (set->gpus[earlier].uuid && strcasecmp(uuid, set->gpus[earlier].uuid) == 0)
                return "several GPUs show the same one";
    }
    return NULL;
}

void inventory_add_alike(struct inventory *inventory, const struct host_description *description,
                         const struct strings *names, struct imported *imported)
{
    struct arena *arena = inventory->arena;
    struct host_kind kind = description->kind;
    const char *fault = uuid_fault(kind.gpus, names->count);
    if (fault) {
        struct gpu_set *set = import_copy_gpus(arena, kind.gpus);
        for (uint32_t i = 0; i < set->count; i++)
            set->gpus[i].uuid = NULL;
        kind.gpus = set;
        import_notice(arena, imported, "the GPUs' UUIDs are left out: %s", fault);
    }
    uint32_t index = inventory_kind(inventory, kind);
    for (size_t i = 0; i < names->count; i++) {
        inventory_add(inventory, names->items[i], index, NULL, description->place);
        if (description->pcie_only)
            LIST_ADD(arena, &imported->pcie_only, names->items[i]);
    }
}

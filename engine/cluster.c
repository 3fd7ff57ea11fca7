#include "engine/cluster.h"

#include <string.h>
#include <strings.h>

#include "engine/host_name.h"

// Most commands never need this index, so it is filled at the first name that is spelled otherwise.
struct host_spellings {
    struct arena *arena;
    struct map index;
    uint32_t indexed; // hosts
};

struct cluster *cluster_new(struct arena *arena)
{
    struct cluster *cluster = NEW(arena, struct cluster);
    cluster->local_host = NO_HOST;
    for (uint32_t level = 0; level < MAX_LEVELS; level++)
        cluster->oversubscription[level] = NOT_OVERSUBSCRIBED;
    cluster->spellings = NEW(arena, struct host_spellings);
    cluster->spellings->arena = arena;
    LIST_ADD(arena, &cluster->domains, (struct domain){.name = ""});
    return cluster;
}

struct host_kind host_kind_plain(struct arena *arena, const struct gpu_set *gpus)
{
    uint8_t *physical = NEW_ARRAY(arena, uint8_t, gpus->count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < gpus->count; i++)
        if (!gpus->gpus[i].partitioned)
            physical[count++] = (uint8_t)i;
    return (struct host_kind){NO_LIMIT, NO_LIMIT, gpus, .visible = {physical, count}};
}

uint32_t cluster_add_kind(struct arena *arena, struct cluster *cluster, struct host_kind kind)
{
    LIST_ADD(arena, &cluster->kinds, kind);
    return (uint32_t)cluster->kinds.count - 1;
}

uint32_t cluster_add_domain(struct arena *arena, struct cluster *cluster, const char *const *path)
{
    uint32_t parent = ROOT_DOMAIN;
    for (uint32_t level = 0; level < cluster->levels.count; level++) {
        size_t length = strlen(path[level]);
        char *key = arena_alloc(arena, sizeof parent + length + 1, 1);
        memcpy(key, &parent, sizeof parent);
        memcpy(key + sizeof parent, path[level], length + 1);
        uint32_t next = (uint32_t)cluster->domains.count;
        uint32_t domain = map_add(arena, &cluster->domain_paths, key, sizeof parent + length, next);
        if (domain == next)
            LIST_ADD(arena, &cluster->domains, (struct domain){path[level], parent, level + 1});
        parent = domain;
    }
    return parent;
}

bool cluster_add_host(struct arena *arena, struct cluster *cluster, struct host host)
{
    uint32_t index = (uint32_t)cluster->hosts.count;
    if (map_add(arena, &cluster->host_names, host.name, strlen(host.name), index) != index)
        return false;
    LIST_ADD(arena, &cluster->hosts, host);
    const struct gpu_set *set = cluster->kinds.items[host.kind].gpus;
    for (uint32_t i = 0; i < set->count; i++) {
        const char *uuid = set->gpus[i].uuid;
        if (uuid)
            map_add(arena, &cluster->uuids, uuid, strlen(uuid), index * MAX_GPUS + i);
    }
    return true;
}

bool cluster_names_differ(const char *a, const char *b)
{
    return a && b && strcasecmp(a, b);
}

bool cluster_is_another(const struct cluster *cluster, const char *name, bool is_example)
{
    return cluster_names_differ(cluster->name, name) || cluster->is_example != is_example;
}

uint32_t cluster_find_host(const struct cluster *cluster, const char *name)
{
    return map_find(&cluster->host_names, name, strlen(name));
}

uint32_t cluster_match_host(const struct cluster *cluster, const char *name)
{
    uint32_t host = cluster_find_host(cluster, name);
    if (host != NO_HOST)
        return host;
    struct host_spellings *spellings = cluster->spellings;
    if (!spellings->indexed)
        map_reserve(spellings->arena, &spellings->index, cluster->hosts.count);
    for (; spellings->indexed < cluster->hosts.count; spellings->indexed++)
        host_name_add(spellings->arena, &spellings->index,
                      cluster->hosts.items[spellings->indexed].name, spellings->indexed);
    return host_name_find(&spellings->index, name);
}

// The indexes only propose a device, by its UUID or else by its position.
struct device cluster_find_device(const struct cluster *cluster, struct device_ref ref)
{
    uint32_t found = ref.uuid ? map_find(&cluster->uuids, ref.uuid, strlen(ref.uuid)) : MAP_ABSENT;
    if (found != MAP_ABSENT)
        return (struct device){found / MAX_GPUS, (int16_t)(found % MAX_GPUS), 0};

    struct device device = {cluster_match_host(cluster, ref.host), (int16_t)ref.physical, 0};
    if (device.host == NO_HOST || ref.physical == NO_GPU)
        return device;
    if ((uint32_t)ref.physical >= cluster_kind(cluster, device.host)->gpus->count ||
        !device_ref_same(cluster_device_ref(cluster, device), ref))
        device.host = NO_HOST;
    return device;
}

struct device_ref cluster_device_ref(const struct cluster *cluster, struct device device)
{
    const char *uuid = device.physical == NO_GPU ? NULL : cluster_gpu(cluster, device)->uuid;
    return (struct device_ref){cluster->hosts.items[device.host].name, uuid, device.physical};
}

uint32_t cluster_domain_at(const struct cluster *cluster, uint32_t host, uint32_t depth)
{
    uint32_t domain = cluster->hosts.items[host].domain;
    for (size_t at = cluster->levels.count; at > depth; at--)
        domain = cluster->domains.items[domain].parent;
    return domain;
}

const char *cluster_domain_path(struct arena *arena, const struct cluster *cluster, uint32_t domain)
{
    const struct domain *own = &cluster->domains.items[domain];
    if (own->depth <= 1)
        return own->name;
    return text_format(arena, "%s/%s", cluster_domain_path(arena, cluster, own->parent), own->name);
}

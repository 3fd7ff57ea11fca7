#include "engine/solver/model/tree.h"

struct tree tree_new(struct arena *arena, const struct cluster *cluster)
{
    size_t host_count = cluster->hosts.count, domain_count = cluster->domains.count;
    struct tree tree = {cluster, NEW_ARRAY(arena, uint32_t, host_count),
                        NEW_ARRAY(arena, uint32_t, host_count),
                        NEW_ARRAY(arena, struct region, domain_count)};
    uint32_t *sizes = NEW_ARRAY(arena, uint32_t, domain_count);
    LIST_EACH (host, &cluster->hosts)
        sizes[host->domain]++;
    for (size_t domain = domain_count - 1; domain > ROOT_DOMAIN; domain--)
        sizes[cluster->domains.items[domain].parent] += sizes[domain];

    // Each region's end advances as its children, and then its hosts, take their places.
    for (size_t domain = ROOT_DOMAIN + 1; domain < domain_count; domain++) {
        struct region *parent = &tree.regions[cluster->domains.items[domain].parent];
        tree.regions[domain] = (struct region){parent->end, parent->end};
        parent->end += sizes[domain];
    }
    for (uint32_t host = 0; host < host_count; host++) {
        uint32_t position = tree.regions[cluster->hosts.items[host].domain].end++;
        tree.host_at[position] = host;
        tree.position_of[host] = position;
    }
    return tree;
}

struct region tree_region(const struct tree *tree, uint32_t scope, struct device device)
{
    if (scope == SCOPE_NVLINK)
        scope = cluster_on_fabric(tree->cluster, device) ? tree->cluster->nvlink_depth : SCOPE_HOST;
    if (scope == SCOPE_HOST)
        return (struct region){tree->position_of[device.host], tree->position_of[device.host] + 1};
    return tree->regions[cluster_domain_at(tree->cluster, device.host, scope)];
}

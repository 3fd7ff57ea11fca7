#include "engine/scope.h"

#include <strings.h>

uint32_t scope_of(const struct cluster *cluster, struct domain_rule rule)
{
    if (!rule.name)
        return SCOPE_NONE;
    if (text_equal(rule.name, "host"))
        return SCOPE_HOST;
    if (text_equal(rule.name, "nvlink"))
        return SCOPE_NVLINK;
    for (uint32_t level = 0; level < cluster->levels.count; level++)
        if (strcasecmp(rule.name, cluster->levels.items[level]) == 0)
            return level + 1;
    return SCOPE_NONE;
}

const char *scope_name(const struct cluster *cluster, uint32_t scope)
{
    return scope == SCOPE_NVLINK ? "nvlink"
           : scope == SCOPE_HOST ? "host"
           : scope == SCOPE_NONE ? "cluster"
                                 : cluster->levels.items[scope - 1];
}

uint32_t scope_domain(const struct cluster *cluster, uint32_t scope, struct device device)
{
    enum { CPU_MARK = 1 << 29, FABRIC_MARK = 1 << 30 };
    if (scope == SCOPE_HOST)
        return device.host;
    if (scope != SCOPE_NVLINK)
        return cluster_domain_at(cluster, device.host, scope);
    if (device.physical == NO_GPU)
        return CPU_MARK | device.host;
    if (cluster_on_fabric(cluster, device))
        return FABRIC_MARK | cluster_domain_at(cluster, device.host, cluster->nvlink_depth);
    return device.host * MAX_GPUS +
           cluster_kind(cluster, device.host)->gpus->island[device.physical];
}

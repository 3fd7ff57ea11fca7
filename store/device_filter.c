#include "store/device_filter.h"

#include "engine/host_name.h"
#include "engine/rank_map.h"

bool device_filter_add_host(struct arena *arena, struct device_filter *filter, const char *host)
{
    uint32_t next = (uint32_t)filter->hosts.count;
    return host_name_add(arena, &filter->hosts, host, next) == next;
}

bool device_filter_is_set(const struct device_filter *filter)
{
    return filter->hosts.count || filter->gpu.physical != NO_GPU;
}

static bool is_listed(const struct device_filter *filter, const char *host)
{
    return !filter->hosts.count || host_name_find(&filter->hosts, host) != MAP_ABSENT;
}

bool device_filter_admits_host(const struct device_filter *filter, const char *host)
{
    return is_listed(filter, host) && (!filter->gpu.uuid || device_ref_is_on(filter->gpu, host));
}

bool device_filter_admits(const struct device_filter *filter, struct device_ref device)
{
    if (!device.host)
        return !device_filter_is_set(filter);
    if (filter->gpu.uuid)
        return device_ref_same(filter->gpu, device) && is_listed(filter, device.host);
    return (filter->gpu.physical == NO_GPU || filter->gpu.physical == device.physical) &&
           is_listed(filter, device.host);
}

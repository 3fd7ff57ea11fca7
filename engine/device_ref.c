#include "engine/device_ref.h"

#include <string.h>

#include "engine/host_name.h"

bool device_ref_is_on(struct device_ref device, const char *host)
{
    return device.host && (device.host == host || host_names_match(device.host, host));
}

bool device_ref_same(struct device_ref a, struct device_ref b)
{
    if (a.uuid && b.uuid)
        return !strcmp(a.uuid, b.uuid);
    return a.physical == b.physical && b.host && device_ref_is_on(a, b.host);
}

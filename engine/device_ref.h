// A device apart from any cluster, as the store, lease files and other machines know it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct device_ref {
    const char *host;
    const char *uuid; // NULL where unknown
    int32_t physical; // NO_GPU for the CPU
};

// The one rule of device identity: by UUID where both have one, else by host and physical index.
bool device_ref_same(struct device_ref a, struct device_ref b);
// Under any spelling of the host's name. False if the device has no host.
bool device_ref_is_on(struct device_ref device, const char *host);

// Devices as the user names them: HOSTS[:GPU].
#pragma once

#include "store/filter.h"
#include "workflow/context.h"

struct device_selector {
    struct strings hosts;  // each once, with `localhost` as this machine's name
    struct device_ref gpu; // has no host; NO_GPU if none was given, UNKNOWN_GPU with a UUID
};

bool device_selector_parse(const struct context *context, const char *text,
                           struct device_selector *selector, struct error *error);
// From the values of --host and --gpu, either of which may be NULL, or be a whole HOSTS:GPU.
bool device_selector_parse_options(const struct context *context, const char *host, const char *gpu,
                                   struct device_selector *selector, struct error *error);
// Inside a transaction: finds the host and index of a GPU that was given by UUID, if the store
// knows them.
bool device_selector_locate(struct store *store, struct device_selector *selector,
                            struct error *error);
struct device_filter device_selector_filter(struct arena *arena,
                                            const struct device_selector *selector);

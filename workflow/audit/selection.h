// What the user typed to pick out devices and times.
#pragma once

#include "store/filter.h"
#include "workflow/audit/audit.h"

// HOSTS[:GPU].
struct target {
    struct strings hosts;  // each once, with `localhost` as this machine's name
    struct device_ref gpu; // has no host; NO_GPU if none was given, UNKNOWN_GPU with a UUID
};

bool selection_read_target(const struct context *context, const char *text, struct target *target,
                           struct error *error);
// Inside a transaction: finds out where a GPU that was given by UUID sits, if the store knows.
bool selection_locate(struct store *store, struct target *target, struct error *error);
struct device_filter selection_devices(struct arena *arena, const struct target *target);

// Begins a transaction, and says so if the store that was named does not exist.
bool selection_begin_audit(const struct context *context, struct store *store, struct error *error);
// Reads the options, and begins a transaction for the question that they ask. The caller closes the
// store, after a failure too.
bool selection_begin(const struct context *context, const struct history_options *options,
                     struct store *store, struct filter *filter, struct error *error);

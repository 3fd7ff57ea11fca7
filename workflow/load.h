// A recorded placement, read back whole.
#pragma once

#include "engine/placement.h"
#include "workflow/context.h"

struct store;

// `ref` is an id, or a name for the user's newest placement of that name. The plan's request and
// cluster are read from what the store kept, so the request has no `env` values. `local_host` is
// set if this machine is in the cluster.
bool placement_load(const struct context *context, struct store *store, const char *ref,
                    struct placement *placement, struct error *error);
// The same, for a command that has no other use for the store.
bool placement_open(const struct context *context, const char *ref, struct placement *placement,
                    struct error *error);

// A recorded placement, read back whole.
#pragma once

#include "engine/placement.h"
#include "workflow/context.h"

struct store;

// `ref` is an id, or a name for the user's newest placement of that name. The request has no
// values under `env`, and no places in a file. `local_host` is
// set if this machine is in the cluster. Call it inside a transaction.
bool placement_load(const struct context *context, struct store *store, const char *ref,
                    struct placement *placement, struct error *error);

// These open and close the store themselves.
bool placement_open(const struct context *context, const char *ref, struct placement *placement,
                    struct error *error);
// Unless `others` is NULL, sets it to what others hold in its cluster: NULL once it has ended.
bool placement_open_among_others(const struct context *context, const char *ref,
                                 struct placement *placement, const struct usage **others,
                                 struct error *error);
// As YAML.
const char *placement_open_request(const struct context *context, const char *ref,
                                   struct error *error);
const char *placement_open_cluster(const struct context *context, const char *ref,
                                   struct error *error);

// The cluster of a command that names none, and this machine's place in a pool.
#pragma once

#include "cuda/discover.h"
#include "workflow/context.h"

// Reads the file at `path`, or with NULL the default cluster, which is a pool unless it names
// another launcher. `*cluster` is NULL if that leaves only this machine. `text` may be NULL.
bool cluster_file_read(const struct context *context, const char *path, struct cluster **cluster,
                       const char **text, struct error *error);
// A pool's file may call this machine by an alias of ssh's. This sets the `local_host` of one that
// has none to the host that has this machine's UUIDs. Hosts without UUIDs are asked for their
// machine ids. It returns the machine, if it discovered it.
const struct machine *cluster_find_this_machine(const struct context *context,
                                                struct cluster *cluster);
// The default cluster, if that is a pool; otherwise NULL. One that cannot be read is a warning.
const struct cluster *default_pool_read(const struct context *context);

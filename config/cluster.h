// Cluster files.
#pragma once

#include "config/uuid.h"
#include "config/yaml.h"
#include "engine/cluster.h"

// `this_host` is this machine's short name. The host that has that name or `localhost` becomes the
// cluster's `local_host`, and takes that name; one that has it with a domain keeps its own. With
// NULL no host is local, and none is renamed.
struct cluster *cluster_read(struct arena *arena, const struct source *source,
                             const char *this_host, struct error *error);
// The same for a cluster inside a request.
struct cluster *cluster_read_node(struct arena *arena, const struct yaml_node *node,
                                  const char *this_host, struct error *error);

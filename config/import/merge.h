// An import combined with an existing cluster file, or narrowed to some of its hosts.
#pragma once

#include "config/import/import.h"

// Makes `imported` the file's cluster, filled in from the import and without the hosts that it
// withholds. A host that the file lacks is added only if `adds_hosts`.
bool import_merge(struct arena *arena, const struct source *cluster_file, bool adds_hosts,
                  struct imported *imported, struct error *error);

bool import_narrow(struct arena *arena, const struct strings *hosts, struct imported *imported,
                   struct error *error);

// A cluster's local host, set against what this machine really has.
#pragma once

#include "cuda/discover.h"

// Gives a described local host that states no UUIDs those of this machine, so that its holds and
// drains follow the GPUs when indices or the host's name change. Returns false, changing nothing,
// if the description does not match the machine.
bool local_host_add_uuids(struct arena *arena, struct cluster *cluster,
                          const struct machine *machine);

// Fails with STATUS_CHECK_FAILED if the local host is described, by index, as having more GPUs than
// there are. Even the indices that exist may then mean other GPUs.
bool local_host_matches(const struct cluster *cluster, const struct machine *machine,
                        struct error *error);

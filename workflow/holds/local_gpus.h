// A cluster's local host, set against what this machine really has.
#pragma once

#include "cuda/discover.h"
#include "engine/placement.h"

// Gives a described local host that states no UUIDs those of this machine, so that its holds and
// drains follow the GPUs when indices or the host's name change. Returns false, changing nothing,
// if the description does not match the machine.
bool local_gpus_identify(struct arena *arena, struct cluster *cluster,
                         const struct machine *machine);

// Fails with STATUS_CHECK_FAILED if the local host is described, by index, as having more GPUs than
// there are. Even the indices that exist may then mean other GPUs.
bool local_gpus_match(const struct cluster *cluster, const struct machine *machine,
                      struct error *error);

// Whether any GPU that `held` has a share of runs a compute process that may be `user`'s.
bool local_gpus_in_use(const struct usage *held, const struct machine *machine, const char *user);

// A VERDICT_BUSY for each GPU that cannot be reached, or that runs a compute process which no hold
// accounts for. Holds are those in `usage`, and for processes that may be `user`'s, those in `own`,
// which may be NULL.
struct device_checks local_gpus_unusable(const struct usage *usage, const struct machine *machine,
                                         const struct usage *own, const char *user);

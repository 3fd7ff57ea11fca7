// Whether a lease that a run wants collides with what others have.
#pragma once

#include "base/error.h"
#include "workflow/holds/lease.h"

// The ports in the run's `current` lease may be in use, by its own tasks.
bool lease_ports_are_free(struct arena *arena, const struct lease *wanted,
                          const struct lease *current, const struct leases *others,
                          struct error *error);
// If not, `*physical` is a GPU that is taken.
bool lease_gpus_are_free(struct arena *arena, const struct lease *wanted,
                         const struct leases *others, int32_t *physical, struct error *error);

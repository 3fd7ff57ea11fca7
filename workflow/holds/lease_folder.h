// Reading the leases of all this machine's runs. A lock on the folder itself makes "read every
// lease, choose, write mine" one step.
#pragma once

#include "workflow/holds/lease.h"

// Those of live runs, oldest first. A file that is not a well-formed lease is passed over.
bool lease_folder_read(struct arena *arena, struct leases *leases, struct error *error);
// The same, and no other process reads or writes a lease until `*lock` is closed.
bool lease_folder_lock(struct arena *arena, int *lock, struct leases *leases, struct error *error);

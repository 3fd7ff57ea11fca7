// Reading the leases of all this machine's runs.
#pragma once

#include "workflow/holds/lease.h"

enum { LEASE_LOCK_SECONDS = 2 };

typedef bool lease_reader(struct arena *arena, struct leases *leases, struct error *error);

// Those of live runs, oldest first, and then one for each marker that binds. A file that is not
// well formed is passed over. Of the queue it gives only the front: see queue_folder.h.
bool lease_folder_read(struct arena *arena, struct leases *leases, struct error *error);
// The same with the whole queue, and the same without markers.
bool lease_folder_read_all(struct arena *arena, struct leases *leases, struct error *error);
bool lease_folder_read_runs(struct arena *arena, struct leases *leases, struct error *error);

// Has runs choose their GPUs in turn, until the descriptor that it returns is closed; -1 on
// failure. The process that has the lock may be suspended, so after `seconds` this goes on without
// it, and sets `*seconds` to 0. own_lease.h says why that is safe.
int lease_folder_lock(double *seconds, struct error *error);

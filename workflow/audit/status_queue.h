// The part of `status` that lists the runs that wait.
#pragma once

#include "engine/audit_rows.h"
#include "engine/run_row.h"
#include "workflow/context.h"
#include "workflow/holds/lease.h"

// From all of this machine's leases and the store's live runs, which are the newest first. A
// sweep has a queue entry for its next line alone, and its other lines are only in the store.
struct status_rows status_queue_rows(const struct context *context, const struct leases *leases,
                                     const struct run_rows *runs);

// What a proxy has on its box for one run: a queue entry, or the lease of the GPUs that were
// chosen. A text of another run's replaces it.
#pragma once

#include "workflow/holds/own_lease.h"
#include "workflow/holds/queue_wait.h"
#include "workflow/pool/box_report.h"

// All zeros has nothing.
struct proxy_lease {
    struct arena arena; // lasts for one run
    struct own_lease *own;
    const char *entry_text;
    struct lease entry; // what the run could use here
    bool is_queued;
    struct queue_wait wait;
    // As in a box_report. Once the run has a lease, they stay as they were before it.
    bool has_lease;
    struct lease kept;
    uint32_t runs_ahead;
};

// Notes what a run could use here, and with `queues` gives it a place in the queue. The text is a
// queue entry, or empty for a command that does not yield to the queue.
bool proxy_lease_want(struct proxy_lease *lease, const char *text, bool queues,
                      struct error *error);
// If a GPU is in the way, this sets `*taken_gpu`, and the run keeps what it had.
bool proxy_lease_take(struct proxy_lease *lease, const char *text, int32_t *taken_gpu,
                      struct error *error);
void proxy_lease_drop(struct proxy_lease *lease);

// Fills in the report's `kept` and `runs_ahead`.
void proxy_lease_find_kept(const struct proxy_lease *lease, struct arena *arena,
                           const struct leases *leases, struct box_report *report);
// As queue_wait_descriptor and queue_wait_is_turn; -1 unless it is in the queue.
int proxy_lease_descriptor(struct proxy_lease *lease);
bool proxy_lease_is_turn(struct proxy_lease *lease);

// Keeping a store and another box's markers in step, as holds/marker_sync.h does for this machine.
// A store's held plans and drains then bind that box's other users, whichever store they have.
#pragma once

#include "engine/placement.h"
#include "workflow/pool/pool.h"

#define DRAIN_NOT_SHOWN                                                                         \
    "so the drain binds only those who use this store; once the box answers, `dpengine drain` " \
    "makes it bind everyone"

// These two go by the box's latest report, and fail if it has given none.

// Writes the markers that it lacks. Call it last in a writing transaction.
bool box_markers_publish(const struct pool_store *both, uint32_t host, struct error *error);
// Records in the store what its users have released or resumed, writes the markers that it lacks,
// and takes down those of what has ended. Call it outside any transaction.
bool box_markers_settle(const struct pool_store *both, uint32_t host, struct error *error);

// Asks the hosts that are marked for their markers, all at once, and waits for them. With NULL it
// asks all. This machine is left out.
void box_markers_fetch(struct pool *pool, const bool *hosts);
// Fetches and settles them. A box that cannot be settled gets a warning with the `consequence`.
void box_markers_settle_all(const struct pool_store *both, const bool *hosts,
                            const char *consequence);
// The same for a caller that has no pool open.
void box_markers_update(const struct context *context, struct store *store,
                        const struct cluster *cluster, const bool *hosts, const char *consequence);
// The same for the hosts of devices that have failed their checks, if the cluster is a pool.
void box_markers_show_drains(const struct context *context, struct store *store,
                             const struct cluster *cluster, const struct device_checks *drained);
// Adds an end marker for one that the box has reported.
bool box_marker_end(struct pool *pool, uint32_t host, const struct marker *marker,
                    struct error *error);

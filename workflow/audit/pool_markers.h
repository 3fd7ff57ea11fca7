// What `release`, `drain` and `resume` have to do on the other boxes of a pool. Call these outside
// any transaction.
#pragma once

#include "engine/audit_rows.h"
#include "workflow/audit/drain_target.h"
#include "workflow/pool/box_markers.h"

// Takes down the markers of those that were held plans on a pool.
void pool_markers_release(const struct context *context, struct store *store,
                          const struct placement_rows *rows);

// USER/NAME is a held plan of this machine or of the default pool, in a store that this user may
// not be able to open. This ends the markers of any that there are, and adds them to `released`.
bool pool_markers_release_named(const struct context *context, const char *ref, bool force,
                                struct release_rows *released, struct error *error);

// Some boxes of one pool. With no `both.pool` there are none.
struct named_boxes {
    struct pool_store both;
    bool *is_named; // for each host
};

// Those that the targets name, in the default pool or else in the pool of the newest placement that
// used one of them. It also gives the targets what the pool's file knows: the host of a UUID, and
// which alias is this machine's. Fails with STATUS_INPUT if the file has no such GPU.
bool named_boxes_find(const struct context *context, struct store *store,
                      struct drain_target *targets, size_t count, struct named_boxes *boxes,
                      struct error *error);

// Keeping a store and this machine's markers in step. A marker is written before the store commits
// its hold or drain, and removed after the store has ended it. So a command that is killed between
// the two leaves a GPU taken until its user's next command, and never leaves one unprotected.
#pragma once

#include "workflow/context.h"
#include "workflow/holds/marker.h"

// Writes the markers that are missing. Call it last in a writing transaction.
bool markers_publish(const struct context *context, struct arena *arena, struct store *store,
                     struct error *error);
// Takes down the markers of what has ended. With `may_write`, it also records in the store what
// users of other stores have released or resumed. Call it outside any transaction. What fails is
// left to the next command.
void markers_settle(const struct context *context, struct store *store, bool may_write);

// The same two for a host of a pool, which has the markers that are `present`. They only say what
// is to be written there, and what is to be taken down.
bool markers_find_missing(const struct context *context, struct arena *arena, struct store *store,
                          const struct cluster *cluster, uint32_t host,
                          const struct markers *present, struct markers *missing,
                          struct error *error);
bool markers_find_spent(const struct context *context, struct arena *arena, struct store *store,
                        const struct markers *present, struct markers *spent, struct error *error);

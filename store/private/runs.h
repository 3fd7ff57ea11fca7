// The `run` and `attempt` tables. A run is live from when it is recorded until it is ended here.
#pragma once

#include "store/private/sql.h"

// The next id in the one sequence that runs and placements share.
int64_t runs_next_id(struct store *store);
// Records an attempt on a placement, and returns its number. A run that is new is recorded too, and
// one that has ended is live again.
int64_t runs_start_attempt(struct store *store, int64_t run, int64_t placement, const char *name,
                           const char *identity, const char *command);
// Ends the run that is on a placement, with the result of its attempt.
void runs_finish(struct store *store, int64_t placement, int exit_status,
                 const char *first_failed_task);
// Ends a run whose processes have gone without recording a result.
void runs_abandon(struct store *store, int64_t run);

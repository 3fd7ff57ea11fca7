// The `run` and `attempt` tables. A run is live from when it is recorded until it is ended here.
#pragma once

#include "engine/run_row.h"
#include "store/private/sql.h"

// The evidence of an attempt whose run died. Nothing is known of why, so it counts as failed.
#define DIED_UNRECORDED "dpengine was killed, or its host went down, before it could record the end"
#define DIED_WAITING "dpengine was killed, or its host went down, while the run waited"

// The run is 0 for a `plan`.
struct attempt_id {
    int64_t run, number;
};

// The next id in the one sequence that runs and placements share.
int64_t runs_next_id(struct store *store);
// Gives the id of the placement that `*run` is about to get, which is the run's own for its first.
// A run that the store does not have, such as 0, gets a new id. One that was cancelled is refused.
bool runs_choose_ids(struct store *store, const char *name, int64_t *run, int64_t *placement,
                     struct error *error);
// Puts a run on a placement, whether it is new, waits, runs or has ended.
void runs_make_live(struct store *store, int64_t run, int64_t placement, const char *name,
                    const char *identity, const char *command);
// Each returns the number of the attempt that is on the placement afterwards. The second is for an
// attempt that has started no task.
int64_t runs_add_attempt(struct store *store, int64_t run, int64_t placement);
int64_t runs_move_attempt(struct store *store, int64_t run, int64_t from, int64_t placement);
void runs_note_alive(struct store *store, int64_t run);
// Null for NO_EXIT_STATUS.
struct sql_value runs_exit_status(int exit_status);
void runs_end(struct store *store, int64_t run, int64_t at, enum run_state state, int exit_status);
// False if the run does not wait.
bool runs_end_waiting(struct store *store, int64_t run, enum run_state state, int exit_status,
                      const char *reason);
// Ends all the runs that a dead process waited for.
void runs_abandon_waiting(struct store *store, const char *waiter);
// Whether `cancel` has asked it to end.
bool runs_is_cancelled(struct store *store, int64_t run);
// How the attempt of a run that has died counts as having ended.
struct attempt_end runs_end_of_dead(struct store *store, int64_t run);
// Ends a run whose processes have gone without recording a result.
void runs_abandon(struct store *store, const struct dead_run *run);

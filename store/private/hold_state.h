// The state of each hold at this moment. A hold can expire, or its run can die, while no process is
// there to write that down. So every transaction starts by comparing the tables with the clock, the
// locks, the live processes and Slurm. A writer records the differences. A reader keeps them in
// memory, and its queries apply them to the rows that they read.
#pragma once

#include "store/private/sql.h"

// Finds the differences. Lists in `unknown` the allocations that Slurm has to be asked about.
void hold_states_refresh(struct store *store, bool writing, struct strings *unknown);
// Call it with no lock held, since Slurm may be slow, and then refresh again.
void hold_states_ask_slurm(struct store *store, const struct strings *allocations);
bool hold_states_need_recording(const struct store *store);
void hold_states_record(struct store *store);

// An expiry cannot be undone, so one machine's clock does not decide it alone.
bool hold_is_overdue(struct store *store, int64_t expires_at);
// NULL if the hold is as its row says.
const struct hold_change *hold_changed(const struct store *store, int64_t id);
bool hold_has_ended(const struct store *store, int64_t id);
// Of a hold that has not ended. `column` is its row's `state`.
enum hold_state hold_state_at(struct store *store, int64_t id, sqlite3_stmt *query, int column);
// NULL if the run is as its row says.
const struct dead_run *run_found_dead(const struct store *store, int64_t run);
// `waiter` is the run identity of a waiting run.
bool waiter_has_died(struct store *store, const char *waiter);
// Frees what this transaction has found out about processes.
void liveness_forget(struct store *store);

// Frees a hold's devices, and records the end of its placement. A run that is on it stays live.
void hold_end(struct store *store, int64_t id, int64_t at, const char *reason, const char *detail);
void hold_make_idle(struct store *store, int64_t id);

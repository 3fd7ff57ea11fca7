// A run's record while it has no placement. Each function but the first is a transaction.
#pragma once

#include "engine/run_row.h"
#include "workflow/plan/plan.h"

// That of the run which is being placed; 0 if it has none yet.
int64_t planner_run_id(const struct planner *planner);

// Gives the run an id, unless it has one.
bool planner_accept(struct planner *planner, struct plan_run *run, struct error *error);
// For a run that had no `log_path` when it was accepted.
bool planner_record_log(struct planner *planner, const struct plan_run *run, struct error *error);
// Does nothing unless the run is still waiting.
void planner_end_waiting(struct planner *planner, const struct plan_run *run, enum run_state state,
                         int exit_status, const char *reason);
// Ends the placement of a run whose tasks could not start on it. The run waits for another.
bool planner_wait_again(struct planner *planner, const struct attempt_end *end,
                        struct error *error);

// The planner's part in a run's wait for room.
#pragma once

#include "workflow/plan/plan.h"

// Makes the run's lease a queue entry, after a placing has found no room.
bool planner_join_queue(struct planner *planner, struct error *error);
// Whether planner_place is worth calling again. It asks the store and the leases but not the
// driver, so it assumes that no stranger's process is on a GPU. It assumes that GPUs with a fault
// still have it, unless `doubts_faults`. If there is no room, it brings the run's entry up to date.
bool planner_may_have_room(struct planner *planner, const struct plan_run *run, bool doubts_faults);
// Gives back the files and memory that a sleeping run does not need.
void planner_rest(struct planner *planner);

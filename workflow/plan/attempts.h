// From one attempt of a run to the next. All of these are for a planner whose planner_place has
// succeeded for a run. None lets go of the run's hold or lease, even if it fails.
//
//     planner_end_attempt, planner_check_again, planner_next_attempt, ..., planner_end_run
//
// `tasks` marks those that have been stopped and are to start again. It has an entry for each task
// of the request, by job, replica and task. NULL means all of them.
#pragma once

#include "engine/attempt.h"
#include "workflow/plan/plan.h"

// Checks the tasks' devices, records the results, and drains those that fail. `bad` gets what
// cannot be used: failed (with `drained` unless the fault is its host's) or busy, and hosts that
// did not answer. It lasts until planner_next_attempt returns. With `no_check` it is empty.
bool planner_check_again(struct planner *planner, const bool *tasks, struct device_checks *bad,
                         struct error *error);

// Records among the placement's checks that a host has failed a test of the run's own.
bool planner_record_host_failure(struct planner *planner, const char *host, const char *test,
                                 const char *evidence, struct error *error);

// Records how the current attempt ended. A later call corrects the record, and keeps its time.
bool planner_end_attempt(struct planner *planner, const struct attempt_end *end,
                         struct error *error);

// Ends the current attempt and starts the next, in one transaction. If `end` is NULL, no task of
// the current one has started, and it goes on under its number.
//
// Ranks on what is bad, drained or in the run's `avoided` move: onto spares, or else onto anything
// that is free, which is checked first. `placement` is then a new one, whose `moves` lists them,
// and earlier ones stay valid. Otherwise it keeps its id. Other tasks never move. Fails with
// STATUS_NO_PLAN or STATUS_CHECK_FAILED if nothing can take the ranks, and may be called again.
bool planner_next_attempt(struct planner *planner, const struct attempt_end *end, const bool *tasks,
                          struct placement *placement, struct error *error);

// Ends the last attempt and the run, once its last process has gone. The placement ends too,
// unless it is a held plan.
bool planner_end_run(struct planner *planner, const struct attempt_end *end, struct error *error);
// The same for a planner that is to place another run. Where that saves a commit, the end is left
// for planner_place to record. The run's lease must stay until planner_owes_end is false.
void planner_end_run_later(struct planner *planner, const struct attempt_end *end);
bool planner_owes_end(const struct planner *planner);
// Records such an end now, if there is one. A failure is a warning: the hold still ends, as soon as
// a command sees that the run is over.
void planner_record_last_end(struct planner *planner);

// Notes that the run still lives, so that if it is killed it is billed only until then. Call it as
// often as you like: it writes once a minute, and never waits for the store.
void planner_keep_alive(struct planner *planner);

// A run's record, from the moment that it is accepted.
//
//     a run that starts at once:   store_record, with no `run_id`; then store_end_run
//     a run that may wait:         store_accept_run; then store_record with its `run_id`, and
//                                  store_end_run; or store_end_waiting_run
//
// Either way its first placement has the run's id. A waiting run whose process has died ends as
// abandoned.
#pragma once

#include "engine/run_row.h"
#include "store/filter.h"
#include "store/store.h"

// Records a waiting run of this user and machine, from `name`, `identity`, `command`, `sweep` and
// `line`, and fills in the rest. A run with a `line` and no `sweep` begins a sweep, and gets its
// own id there. `identity` is that of the process that waits for it, and many runs may share one.
bool store_accept_run(struct store *store, struct run_row *run, struct error *error);
bool store_set_run_log(struct store *store, int64_t id, const char *path, struct error *error);
// Ends a run that waits, with no placement. It does nothing to any other run, and tells which in
// `was_waiting`, unless that is NULL. `exit_status` may be NO_EXIT_STATUS, and `reason` NULL.
bool store_end_waiting_run(struct store *store, int64_t id, enum run_state state, int exit_status,
                           const char *reason, bool *was_waiting, struct error *error);
// Records that this user has cancelled a live run. One that waits ends here. One that runs has to
// be stopped by the caller, and then ends as cancelled, unless it has finished. store_record
// refuses both.
bool store_cancel_run(struct store *store, int64_t id, struct error *error);
// For a run that lost its placement before its tasks started, and waits for another. Call it in
// the transaction of store_end_run, so that nobody sees the run as ended.
bool store_let_run_wait_again(struct store *store, int64_t id, const char *identity,
                              struct error *error);

// Leaves `run->id` 0 if there is no such run.
bool store_read_run(struct store *store, int64_t id, struct run_row *run, struct error *error);
// Adds the runs that `ref` means to `runs`, the oldest first. An id is that of a run, or of any
// placement that it has been on. A name means this user's live runs of that name, or with none
// their newest, with the rest of its sweep. Anything else fails with STATUS_INPUT.
bool store_find_runs(struct store *store, const char *ref, struct run_rows *runs,
                     struct error *error);
// The same, but a name means only its newest run.
bool store_find_newest_run(struct store *store, const char *ref, struct run_row *run,
                           struct error *error);

struct run_selection {
    int64_t sweep; // only that sweep's; 0 for any
    bool only_live, only_failures;
};

// The runs that were live at some moment of the filter's time, the newest first. Its devices are
// looked for in all of a run's placements. `filter` may be NULL.
bool store_list_runs(struct store *store, const struct filter *filter,
                     struct run_selection selection, struct run_rows *runs, struct error *error);

// Runs that have stopped saying that they live. Only the machine that leads a run can tell whether
// it does, and that machine may be down.
#pragma once

#include "store/store.h"

struct silent_run {
    int64_t id, placement_id;
    const char *identity;
};

struct silent_runs {
    LIST_FIELDS(struct silent_run);
};

// The running runs of other machines whose store_keep_run_alive is long overdue.
bool store_list_silent_runs(struct store *store, struct silent_runs *runs, struct error *error);
// Ends one as if it had been found dead, unless it has been heard from since.
bool store_abandon_silent_run(struct store *store, const struct silent_run *run,
                              struct error *error);

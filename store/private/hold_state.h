// Holds end by themselves, with nobody there to write it down. So each transaction starts by
// finding those that have: a writer records their ends, and a reader keeps the list to see past
// them.
#pragma once

#include "store/private/state.h"

// Fills `store->lapses`, and lists in `unknown` the allocations that Slurm should be asked about.
void lapses_find(struct store *store, struct strings *unknown);
// With no lock held, since Slurm may be slow.
void lapses_ask_slurm(struct store *store, const struct strings *allocations);
void lapses_record(struct store *store);

// All zeros if nothing has happened to the hold.
struct lapse lapse_of(const struct store *store, int64_t id);
// Records a placement's end, and frees its devices.
void lapse_end(struct store *store, int64_t id, int64_t at, const char *reason, const char *detail);
// Leaves a hold with no run on it.
void lapse_forget_run(struct store *store, int64_t id);

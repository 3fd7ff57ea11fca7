// Finding the runs that a user names, and where each is led from.
#pragma once

#include "engine/run_row.h"
#include "workflow/context.h"
#include "workflow/holds/run_identity.h"

// The runs that the REFs mean, each once and the oldest first. It needs a transaction. With
// `whole_sweeps`, a name also means the lines of its sweeps that have ended.
bool runs_find(struct arena *arena, struct store *store, const struct strings *refs,
               bool whole_sweeps, struct run_rows *runs, struct error *error);
// "run 12 (llama)".
const char *run_subject(struct arena *arena, const struct run_row *run);

// Whether every process that the run has on its leader's host can be seen from this process.
bool run_is_in_sight(struct arena *arena, const struct run_origin *here, const char *identity);
// Whether only a dpengine on the run's `host` can see its processes.
bool run_is_elsewhere(const struct context *context, const struct run_origin *here,
                      const struct run_row *run);

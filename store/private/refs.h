// What a REF means: an id, or a name for this user's newest placement or run of that name.
#pragma once

#include "store/private/sql.h"

// 0 if it is not a number.
int64_t ref_as_id(const char *ref);
// Both give 0 for a name that there is none of.
int64_t ref_find_placement(struct store *store, const char *ref);
int64_t ref_find_newest_run(struct store *store, const char *name);
// Fails with STATUS_INPUT, and says why `ref` means nothing. `noun` is "placement" or "run".
bool ref_explain_unknown(struct store *store, const char *ref, const char *noun,
                         struct error *error);

// `release`: ending holds by hand.
#pragma once

#include "engine/audit_rows.h"
#include "workflow/context.h"

struct release_result {
    struct release_rows placements; // each once
    struct strings notices;         // to be shown after them
};

// Releases all of them, or none.
bool release_placements(const struct context *context, const struct strings *refs, bool force,
                        struct release_result *result, struct error *error);

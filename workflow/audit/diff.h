// `diff`: the ranks that moved between two placements.
#pragma once

#include "engine/rank_map.h"
#include "workflow/context.h"

struct placement_diff {
    int64_t before_id, after_id;
    struct moves moves;
};

// With no `before_ref`, it starts from the placement that `after_ref` replaced.
bool diff_placements(const struct context *context, const char *before_ref, const char *after_ref,
                     struct placement_diff *diff, struct error *error);

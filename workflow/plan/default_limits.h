// The time limits that a run or a held plan gets without asking for them.
#pragma once

#include "workflow/plan/inputs.h"

// Gives a run with no `time`, or a plan with no `hold`, the limit in the site's limits.yaml, and
// tells the user. A plan on an example cluster is held for a short time at most. Call it after
// overrides_apply. It leaves `time_seconds` 0 where there is no limit.
bool default_limits_apply(const struct context *context, const struct plan_options *options,
                          struct inputs *inputs, struct error *error);

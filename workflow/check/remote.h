// Other hosts, reached through the launcher that the cluster already has.
#pragma once

#include "workflow/agents/launcher.h"
#include "workflow/check/check.h"

// check_plan for every host that can be reached, this one included. A host that does not answer in
// time gets one result: VERDICT_BUSY for its CPU, which stands for the whole host.
bool remote_check_plan(struct arena *arena, enum launcher_kind launcher_kind,
                       const struct plan *plan, const struct check_options *options,
                       struct device_checks *results, struct error *error);

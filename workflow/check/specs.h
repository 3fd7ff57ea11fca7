// From a plan to what each host must check.
#pragma once

#include "cuda/check_spec.h"
#include "workflow/check/check.h"

// The spec of each host of the cluster, or with a `host` other than NO_HOST of that one alone. A
// host with nothing to check has NULL.
struct check_spec **check_specs_of_plan(struct arena *arena, const struct plan *plan,
                                        const struct check_options *options, uint32_t host);

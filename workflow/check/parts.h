// Shared by the files that make up workflow/check/check.h.
#pragma once

#include "cuda/work.h"
#include "workflow/check/check.h"

// The work of each host of the cluster, or with a `host` other than NO_HOST of that one alone. A
// host with nothing to check has NULL.
struct host_work **plan_work(struct arena *arena, const struct plan *plan,
                             const struct check_options *options, uint32_t host);

// Marks as slow what falls short of GPUs of the same model, or of the GPU's own past. Judges the
// results from `first` on.
void judge_speeds(struct arena *arena, struct device_checks *results, size_t first,
                  const struct check_options *options);

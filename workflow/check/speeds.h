// Judging a GPU's speeds by those of its siblings, and by its own past.
#pragma once

#include "workflow/check/check.h"

// Reports as slow what falls short of GPUs of the same model, or of the GPU's own past. Judges the
// results from `first` on.
void speeds_judge(struct arena *arena, struct device_checks *results, size_t first,
                  const struct check_options *options);

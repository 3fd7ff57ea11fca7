// Slurm-style lists: "gpu[001-032,040],rack[1-2]n[0-3],login".
#pragma once

#include "base/error.h"

#define MAX_HOSTS 1048576

// Appends the names in the order written. A list that would take `names` past MAX_HOSTS is refused
// before any of it is expanded.
bool hostlist_expand(struct arena *arena, const char *list, struct place place,
                     struct strings *names, struct error *error);
// A short list that expands to exactly these names, in this order.
const char *hostlist_fold(struct arena *arena, const char *const *names, size_t count);
// "0-3,6", in the order given.
const char *hostlist_fold_numbers(struct arena *arena, const uint32_t *numbers, size_t count);

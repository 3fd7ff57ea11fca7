// Slurm-style lists: "gpu[001-032,040],rack[1-2]n[0-3],login". Commas or spaces separate the
// items, the leftmost bracket varies slowest, and a range is as wide as its first number.
#pragma once

#include "base/error.h"

#define MAX_HOSTS 1048576
#define MAX_HOST_NAME 253

// Letters, digits, '_', '-' and '.', with neither of the last two first. Such a name is safe as
// an argument, as a file's name and in a script.
bool hostlist_is_name(const char *name);

// Appends the names in the order written, repeats included. An empty list is an error. A list
// that would take `names` past MAX_HOSTS is refused before any of it is expanded.
bool hostlist_expand(struct arena *arena, const char *list, struct place place,
                     struct strings *names, struct error *error);
// Checks a list as hostlist_expand does, in time linear in its text.
bool hostlist_count(const char *list, struct place place, size_t *count, struct error *error);

// A short list that expands to exactly these names, in this order.
const char *hostlist_fold(struct arena *arena, const char *const *names, size_t count);
// The same with brackets only at the ends of names, for Slurm's own commands: 22.05 refuses
// "r[1-2]n5", and expands three brackets in another order.
const char *hostlist_fold_for_slurm(struct arena *arena, const char *const *names, size_t count);
// "0-3,6", in the order given.
const char *hostlist_fold_numbers(struct arena *arena, const uint32_t *numbers, size_t count);

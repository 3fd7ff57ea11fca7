// Lists such as "0-3,8", in which Linux, Slurm and nvidia-smi name CPUs, GPUs and NUMA nodes.
#pragma once

#include <stdbool.h>

#include "base/arena.h"

#define MAX_LISTED_NUMBER 65535

struct number_list {
    LIST_FIELDS(uint32_t);
};

// Whether `text` is such a list, without expanding it. Ranges ascend, no number is past
// MAX_LISTED_NUMBER, and there are at most 65,536 numbers. A comma may end it.
bool number_list_is_valid(const char *text, size_t length);
// Appends the numbers in the order written. Returns false, appending none, if `text` is not valid
// or `numbers` would pass 65,536 items.
bool number_list_parse(struct arena *arena, const char *text, size_t length,
                       struct number_list *numbers);

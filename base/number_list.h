// Lists such as "0-3,8", in which Linux, Slurm and nvidia-smi name CPUs, GPUs and NUMA nodes.
#pragma once

#include <stdbool.h>

#include "base/arena.h"

#define MAX_LISTED_NUMBER 65535

struct number_list {
    LIST_FIELDS(uint32_t);
};

// Appends the numbers in the order written. Returns false, appending none, if `text` is not such a
// list, or has a number or a count past MAX_LISTED_NUMBER.
bool number_list_parse(struct arena *arena, const char *text, size_t length,
                       struct number_list *numbers);

// The place for one task that costs least, and then loses the least worth.
#pragma once

#include "engine/problem.h"

struct host_index;

enum packer_answer { PACKER_PLACED, PACKER_FULL, PACKER_DOES_NOT_APPLY };

// Whether the request is one task with no domain rule.
bool one_task_applies(const struct problem *problem);
enum packer_answer one_task_place(struct host_index *index, const struct problem *problem,
                                  struct plan *plan);

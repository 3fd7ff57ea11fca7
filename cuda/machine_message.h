// A machine as a message: from a worker to its parent, and from one box of a pool to another.
#pragma once

#include <jansson.h>

#include "cuda/machine.h"

json_t *machine_message(const struct machine *machine);
// NULL unless it is well formed. With no message, it gives a machine that has no GPU.
struct machine *machine_from_message(struct arena *arena, const json_t *message);

json_t *gpu_activity_message(struct gpu_activity activity);

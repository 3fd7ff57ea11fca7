// Other hosts, reached through the launcher that the cluster already has.
#pragma once

#include "workflow/check.h"

enum reach { REACH_NONE, REACH_SRUN, REACH_MPIRUN };

// srun inside a Slurm allocation. Elsewhere mpirun for `run` and `check`, and nothing for `plan`.
enum reach reach_choose(bool launching);

// check_plan for every host that can be reached, this one included. A host that does not answer in
// time gets one result: VERDICT_BUSY for its CPU, which stands for the whole host.
bool remote_check_plan(struct arena *arena, enum reach reach, const struct plan *plan,
                       const struct check_options *options, struct device_checks *results,
                       struct error *error);

// Other hosts, reached through the launcher that the cluster already has.
#pragma once

#include "base/error.h"

enum reach { REACH_NONE, REACH_SRUN, REACH_MPIRUN };

// srun inside a Slurm allocation. Elsewhere mpirun for `run` and `check`, and nothing for `plan`.
enum reach reach_choose(bool launching);

struct remote_check {
    const char *host, *order;
    const char *results; // NULL if the host did not answer
    const char *silence; // then why not
};

// Carries out each host's order there, all at once. `seconds` is how long one order may take. Fails
// only if the launcher cannot be started at all.
bool remote_check(struct arena *arena, enum reach reach, struct remote_check *hosts, size_t count,
                  int seconds, struct error *error);

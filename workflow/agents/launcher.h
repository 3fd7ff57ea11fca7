// The srun, mpirun or ssh command that starts one `dpengine agent` on each of some hosts.
#pragma once

#include "engine/cluster.h"
#include "os/child.h"

enum launcher_kind { LAUNCHER_NONE, LAUNCHER_SRUN, LAUNCHER_MPIRUN, LAUNCHER_SSH };

// None for an example, and srun inside a Slurm allocation. Elsewhere it is ssh for a pool. Any
// other cluster is reached only when `launching`, as by `run` and `check`: through mpirun, or
// through ssh if the cluster names no launcher and Open MPI is not installed.
enum launcher_kind launcher_for(const struct cluster *cluster, bool launching);
// False if the cluster's hosts are made up.
bool launcher_refuse_example(const struct cluster *cluster, struct error *error);

const char *launcher_name(enum launcher_kind launcher_kind);

// One command starts the agents of a group of hosts. A group is one of these, or else one of
// srun_group_hosts. With ssh, a group has one host.
enum {
    GROUP_USUAL = -1,
    GROUP_DIRECT = -2, // this machine, since `mpirun --stdin all` gives no input to its own host
};

int *launcher_group_hosts(struct arena *arena, enum launcher_kind launcher_kind,
                          const struct strings *hosts);
// Sets the command and variables of `launcher`. Fails if it is not installed. `srun_options`
// are the user's, and may be NULL.
bool launcher_prepare(struct arena *arena, enum launcher_kind launcher_kind, int group,
                      const struct strings *hosts, const struct strings *srun_options,
                      struct child *launcher, struct error *error);
// An mpirun that runs `true` on this machine.
struct child launcher_self_test(struct arena *arena);
// How long a host may take to answer: DPENGINE_HOST_TIMEOUT, or a minute.
bool launcher_timeout(int64_t *seconds, struct error *error);
// How long one of so many hosts may be silent in a run: DPENGINE_LOST_AFTER, or a few seconds.
bool launcher_lost_after(size_t hosts, int64_t *seconds, struct error *error);

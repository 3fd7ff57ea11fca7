// A cluster as two snapshots. Its host list has the hosts' names and UUIDs, which are most of its
// size; the other has all the rest. So a cluster that is seen with fewer visible GPUs, or with a
// new label, shares the host list of the first.
#pragma once

#include "engine/cluster.h"
#include "store/private/sql.h"

struct sql_value host_list_pack(struct arena *arena, const struct cluster *cluster);
// `host_list` is the id under which the store has the cluster's host list.
struct sql_value cluster_pack(struct arena *arena, const struct cluster *cluster,
                              int64_t host_list);

int64_t cluster_snapshot_host_list(struct sql_value snapshot);
// NULL if they are malformed. The cluster points into both, and has no local host. `machine` is the
// one that planned, whose name need not be one that a cluster file could have.
struct cluster *cluster_unpack(struct arena *arena, struct sql_value snapshot,
                               struct sql_value host_list, const char *machine);

// What is taken in a cluster, and by whom. Planning, checking and `status` all ask here.
//
//     the store      holds, reservations among them, and drains
//     lease files    this machine's GPUs that runs of other stores have, and the queue
//     markers        this machine's GPUs that other stores have held or drained
//     the driver     this machine's GPUs that are faulty, or that run a process with no hold
#pragma once

#include "cuda/discover.h"
#include "workflow/holds/own_lease.h"
#include "workflow/holds/queue.h"

struct store;

// Only `store` and `cluster` are required.
struct occupancy_query {
    struct store *store; // inside a transaction
    const struct cluster *cluster;
    const struct machine *machine; // the cluster's local host, as its driver shows it
    const struct leases *leases;   // if NULL, they are read now
    bool only_gpus;                // CPUs and host memory do not matter to the asker

    // The asker's own placement, which is left out. So are `user`'s processes on `own_gpus`.
    int64_t own_placement;
    const struct usage *own_gpus;
    const char *user;

    // The lease is locked on return. A run yields to earlier runs that wait for what its
    // `queue_entry` names, except for the devices that it has `kept`.
    struct own_lease *own_lease;
    const struct lease *queue_entry;
    const struct rank_map *kept;
};

enum obstacle_kind { OBSTACLE_FAULT, OBSTACLE_SPLIT, OBSTACLE_PROCESS, OBSTACLE_OVERUSE };

// Why one of this machine's GPUs cannot be given out, whatever is held of it.
struct obstacle {
    enum obstacle_kind kind;
    struct device gpu;
    const char *reason;
    const struct gpu_process *process; // of OBSTACLE_PROCESS
    struct gpu_amount
        excess; // of OBSTACLE_OVERUSE, which blocks nothing: what is used beyond the holds
};

struct occupancy {
    struct usage *usage;             // all of it: obstacles and the queue block their GPUs
    struct leases leases;            // others' that the store has no hold for, and queue entries
    LIST(struct obstacle) obstacles; // by GPU, and a fault before processes
    struct queue_position queue;
};

bool occupancy_read(struct arena *arena, const struct occupancy_query *query,
                    struct occupancy *occupancy, struct error *error);

// Adds the part of it that does not end by itself: drains, faults, and plans with no `hold:` time.
bool occupancy_read_endless(const struct occupancy_query *query, const struct occupancy *occupancy,
                            struct usage *endless, struct error *error);

// Adds to `usage`, which has the store's part, what another box of a pool has reported as the
// query's `leases` and `machine`. That box is the local host of the query's cluster. `endless` may
// be NULL.
struct occupancy occupancy_add_box(struct arena *arena, const struct occupancy_query *query,
                                   struct usage *usage, struct usage *endless);

// The last step of occupancy_read. `leases` are all of this machine's.
void obstacles_add(struct arena *arena, const struct occupancy_query *query,
                   const struct leases *leases, struct occupancy *occupancy);
// The first of the GPU's obstacles, or NULL.
const struct obstacle *occupancy_obstacle(const struct occupancy *occupancy, struct device gpu);

// Whether any GPU that `gpus` has a share of runs a compute process that may be `user`'s.
bool occupancy_user_has_process(const struct usage *gpus, const struct machine *machine,
                                const char *user);

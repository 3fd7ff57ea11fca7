// Held plans: which of them a new plan replaces, and which have this machine's GPUs.
#pragma once

#include "engine/held.h"
#include "store/store.h"

struct held_plan {
    int64_t id; // 0 if there is none
    enum hold_state state;
};

// This user's newest held plan of that name, in this allocation or outside any, whose cluster
// shares a host with `cluster`. With NULL, any cluster will do.
bool store_find_held_plan(struct store *store, const char *name, const struct cluster *cluster,
                          struct held_plan *held_plan, struct error *error);

// Times are in milliseconds. With `id`, `since` tells it from the placements of every other store.
struct local_plan {
    int64_t id, since, expires_at;
    const char *name;
    const char *run_identity; // NULL unless a run is on it
    struct held_host host;
};

struct local_plans {
    LIST_FIELDS(struct local_plan);
};

// This user's held plans, outside any allocation, that have GPUs of the cluster's host. With no
// cluster, those that were made on this machine and have GPUs here.
bool store_list_local_plans(struct store *store, const struct cluster *cluster, uint32_t host,
                            struct local_plans *plans, struct error *error);
// A failure gives RECORD_UNKNOWN, and is reported by store_commit.
enum record_state store_placement_state(struct store *store, int64_t id, int64_t since);

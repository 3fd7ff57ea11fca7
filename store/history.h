// The past and the present, for people.
#pragma once

#include "store/filter.h"
#include "store/placements.h"

struct entries {
    LIST_FIELDS(struct entry);
};

// The placements that were held at some moment of the filter's time, the newest first.
bool store_list_placements(struct store *store, const struct filter *filter,
                           struct entries *entries, struct error *error);

struct device_refs {
    LIST_FIELDS(struct device_ref);
};

// The devices of the task that failed first in a placement's run; none if no task failed.
bool store_read_failed_devices(struct store *store, int64_t id, struct device_refs *devices,
                               struct error *error);

struct held_gpu {
    const char *uuid;
    int32_t physical;
    struct gpu_amount amount;
};

struct held_host {
    const char *name;
    struct host_amount amount;
    struct held_gpu *gpus;
    uint32_t gpu_count;
};

enum hold_state {
    HOLD_RESERVED, // its plan is being checked
    HOLD_IDLE,     // recorded, and nothing runs on it
    HOLD_RUNNING,
};

struct hold {
    int64_t id; // of its placement; 0 for a reservation
    enum hold_state state;
    const char *run_identity; // of the run that is on it, or that it is reserved for; else NULL
    const char *name, *user, *allocation;
    int64_t since, expires_at;
    bool running;
    LIST(struct held_host) hosts;
};

struct holds {
    LIST_FIELDS(struct hold);
};

// All that is held now, in every allocation: the reservations, then the oldest first.
bool store_list_holds(struct store *store, struct holds *holds, struct error *error);

// Hosts and GPUs that are out of service.
#pragma once

#include "engine/cluster.h"
#include "store/store.h"

// The physical index of a GPU that is known by its UUID alone.
#define UNKNOWN_GPU (-2)

struct drain {
    struct device_ref device; // with NO_GPU, the whole host
    const char *user, *reason;
    int64_t since;
};

struct drains {
    LIST_FIELDS(struct drain);
};

// Records an event too. Draining again replaces the reason. After a failed check, the reason is the
// evidence.
bool store_drain(struct store *store, struct device_ref device, const char *reason,
                 struct error *error);
// Lifts the drain of a GPU, or with NO_GPU every drain on the host, and appends them to `lifted`.
bool store_resume(struct store *store, struct device_ref device, struct drains *lifted,
                  struct error *error);
bool store_read_drains(struct store *store, struct drains *drains, struct error *error);

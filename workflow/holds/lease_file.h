// What runs have claimed on this machine, whichever store they use.
//
// Each run keeps one small file of JSON directly in /dev/shm (or DPENGINE_CLAIMS_DIR). That folder
// is sticky and nobody's own, so no user can remove or replace another's file, and a lock on the
// folder itself makes "read every claim, choose, write mine" one step. A file counts only while its
// run lives (life.h).
#pragma once

#include "engine/usage.h"

struct leased_gpu {
    struct device_ref device;
    struct gpu_amount amount;
    uint64_t memory; // all that the GPU has; 0 where unknown
};

struct lease {
    const char *mark; // as the run's store has it
    const char *user, *name;
    int64_t since; // nanoseconds since 1970
    bool waiting;  // it holds nothing yet, and `gpus` are those that it could use
    LIST(struct leased_gpu) gpus;
    LIST(uint16_t) ports;
    const char *queue; // names its store while it queues for more than this machine's GPUs
};

struct leases {
    LIST_FIELDS(struct lease);
};

// Those of live runs, oldest first. What is not a well-formed claim is passed over.
bool leases_read(struct arena *arena, struct leases *leases, struct error *error);

// The same, and no other process reads or writes a claim until `*lock` is closed.
bool leases_lock(struct arena *arena, int *lock, struct leases *leases, struct error *error);
// Call these two under that lock. The first gives a descriptor that children inherit, or -1.
int lease_file_create(const char *path, struct error *error);
bool lease_file_write(struct arena *arena, int file, const struct lease *lease,
                      struct error *error);

// As one line, without `user`, which is the owner of the file.
const char *lease_text(struct arena *arena, const struct lease *lease);
bool lease_parse(struct arena *arena, const char *text, struct lease *lease);

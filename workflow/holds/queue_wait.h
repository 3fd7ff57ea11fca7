// Sleeping until there may be room.
#pragma once

#include <stdbool.h>

// `struct queue_wait wait = {store_path, run_identity, deadline};`
struct queue_wait {
    const char *store_path, *run_identity;
    double deadline; // by clock_seconds()

    bool begun;
    int events;
    double pause;
};

// Returns when another run's lease or the store has changed. It also returns now and then in any
// case, since nothing tells of an expiry, of a process that left a GPU, or of a write from another
// machine. The first call returns at once, because room may have come before it began to watch.
// False, without sleeping, once the deadline has passed.
bool queue_wait_sleep(struct queue_wait *wait);
void queue_wait_end(struct queue_wait *wait);

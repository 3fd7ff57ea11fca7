// Sleeping until there may be room.
#pragma once

#include "workflow/context.h"

// `struct vigil vigil = {0};`
struct vigil {
    bool begun;
    int events;
    double pause;
};

// Returns when another run's claim or the store has changed, and now and then in any case, since
// nothing tells of an expiry, of a process that left a GPU, or of a write from another machine. The
// first call returns at once, because room may have come before it began to watch. False, without
// sleeping, once clock_seconds() has passed `deadline`.
bool vigil_sleep(struct vigil *vigil, const struct context *context, const char *own_mark,
                 double deadline);
void vigil_end(struct vigil *vigil);

// Jobs in the order of a time that each has, and then of their indices. All zeros is empty.
#pragma once

#include "engine/simulation/trace.h"

struct event {
    int64_t time;
    uint32_t job;
};

struct agenda {
    LIST_FIELDS(struct event); // a binary heap
};

void agenda_add(struct arena *arena, struct agenda *agenda, struct event event);
// The time of the first event; NEVER if there is none.
int64_t agenda_next(const struct agenda *agenda);
// Removes the first event, which must exist, and returns its job.
uint32_t agenda_take(struct agenda *agenda);

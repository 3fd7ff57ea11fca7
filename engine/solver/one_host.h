// Picks the host for a replica that one host can hold.
#pragma once

#include "engine/solver/replica.h"

struct vacancy {
    uint32_t host;
    struct capacity capacity;
};

struct vacancies {
    LIST_FIELDS(struct vacancy);
};

// Places the replica where it costs least and then leaves the most room, or places nothing.
bool one_host_place(struct state *state, const struct replica_task *task,
                    const struct vacancies *vacancies);

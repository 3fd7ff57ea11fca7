// Branch and bound over a few seats and devices: the optimum, given enough steps.
#pragma once

#include "engine/solver/state.h"

enum { EXACT_SEATS = EXACT_GROUP_SIZE, EXACT_DEVICES = 64 };

struct exact {
    struct seat seats[EXACT_SEATS];       // unplaced, in the plan's order
    struct device devices[EXACT_DEVICES]; // in host and logical id order
    uint32_t seat_count, device_count;
    bool whole_replicas; // otherwise traffic to seats that are not listed is left out
    bool weigh_room;     // look through the equally cheap answers for the one that leaves most
    uint64_t steps;      // to spend on cost; one is about one seat tried on one device

    // If given, as few seats as can be leave these devices, whatever the cost. NO_DEVICE is new.
    const struct device *previous;
    uint8_t riders[EXACT_SEATS]; // the guests' ranks that move with each seat

    // The answer; one that is already here is improved on.
    bool found;
    struct device best[EXACT_SEATS];
    bool proven; // that nothing is cheaper or, with none found, that nothing fits
};

// Leaves the seats unplaced.
void exact_solve(struct state *state, struct exact *exact);

// Chooses the devices for ranks whose host has been chosen.
#pragma once

#include "engine/solver/state.h"

// Places all the seats, which are of one replica and class and in rank order, or none.
bool seating_place(struct state *state, const struct seat *seats, uint32_t count, uint32_t host,
                   bool weigh_room);

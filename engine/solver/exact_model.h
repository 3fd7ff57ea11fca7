// A small problem as tables, with its symmetries: what the exact search reads.
#pragma once

#include "engine/solver/exact.h"

struct exact_model {
    const struct state *state;
    const struct exact *exact;
    double weight[EXACT_SEATS][EXACT_SEATS];
    uint8_t partners[EXACT_SEATS][EXACT_SEATS], partner_count[EXACT_SEATS]; // heaviest first
    double rounding;               // the most that the true cost can lie below weight x distance
    uint64_t fitting[EXACT_SEATS]; // a bit for each device
    bool takes_whole_gpu[EXACT_SEATS];

    double distance[EXACT_DEVICES][EXACT_DEVICES];
    uint8_t by_distance[EXACT_DEVICES][EXACT_DEVICES];
    uint64_t host_devices[EXACT_DEVICES]; // all those of the device's host
    uint64_t twins[EXACT_DEVICES];        // earlier ones in the host that serve just as well
    uint64_t twin_hosts[EXACT_DEVICES];   // the first devices of such earlier hosts
};

void exact_model_build(struct exact_model *model, struct state *state, const struct exact *exact);

// The least that the distances from a device to `count` partners can be, in ascending order.
void exact_model_nearest(const struct exact_model *model, uint32_t device, uint64_t available,
                         uint32_t count, double *distances);
bool exact_model_has_earlier_twin(const struct exact_model *model, uint32_t device, uint64_t used);

// The order to place seats in: the plan's, or the one that fixes most traffic soonest. For each
// seat, `mirror` gets an earlier one that it could trade places with, or -1.
void exact_model_order(const struct exact_model *model, bool by_traffic, uint8_t *order,
                       int8_t *mirror);

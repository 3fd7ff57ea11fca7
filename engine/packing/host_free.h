// What is free on one host, summed so that its worth follows at once when one GPU changes.
#pragma once

#include "engine/packing/prices.h"

// The premiums on keeping things whole, in parts of the prices' uncertainty. An untouched host has
// all of it. Two whole GPUs also count for 1 to 128, doubling with each step that they are nearer.
enum {
    COHESION_UNIT = 4096,
    COHESION_DOMAIN = 2048, // an untouched rack, or any other level
};

// Each whole GPU of an island after the first is worth this over the number of free GPUs, or of
// jobs seen if that is less. On a few hosts it outweighs all that can be learnt. On many it must
// not, or jobs that take any model would use up every scarce one that lacks NVLink.
enum { LINKED_PREMIUM = 64 };

struct host_free {
    const struct host_config *config;
    struct share_price sum; // over its GPUs; the worth includes premiums on types
    struct host_amount taken;
    uint32_t free;  // in hundredths of a GPU
    uint32_t whole; // GPUs
    uint32_t cohesion, linked;
    bool untouched;
};

// Also writes each GPU's free share to `free_shares`, by physical index.
struct host_free host_free_of(const struct prices *prices, const struct host_config *config,
                              const struct usage *usage, uint32_t host, uint8_t *free_shares);
// Changes one GPU's free share to `size`. `free_shares` has the old sizes, and the caller updates
// it.
void host_free_resize(struct host_free *host_free, const struct prices *prices,
                      const uint8_t *free_shares, uint32_t physical, uint32_t size);
// In GPUs: all that is free is worth this much, after losing what is stranded for want of CPUs or
// memory.
double host_free_worth(const struct host_free *host_free, const struct prices *prices);
double host_free_stranded(const struct host_free *host_free, const struct prices *prices);

// What the free share itself loses by a change of size, whatever else is on its host.
static inline double free_share_loss(const struct prices *prices, uint32_t type, uint32_t from,
                                     uint32_t to)
{
    const struct share_price *before = &prices->free_shares[from],
                             *after = &prices->free_shares[to];
    return before->worth - after->worth + prices->premium[type] * (before->fill - after->fill);
}

// Worths are compared as whole numbers, so that rounding errors do not break ties.
static inline int64_t worth_rounded(double gpus)
{
    return (int64_t)(gpus * 0x1p30 + 0.25);
}

// What is free on one host, summed so that its worth follows at once when one GPU changes.
#pragma once

#include "engine/packing/outlook.h"

// The premiums on keeping things whole, in parts of the outlook's caution. An untouched host has
// all of it. Two whole GPUs also count for 1 to 128, doubling with each step that they are nearer.
enum {
    COHESION_UNIT = 4096,
    COHESION_DOMAIN = 2048, // an untouched rack, or any other level
};

// Each whole GPU of an island after the first is worth this over the number of free GPUs, or of
// jobs seen if that is less. On a few hosts it outweighs all that can be learnt. On many it must
// not, or jobs that take any model would use up every scarce one that lacks NVLink.
enum { LINKED_PREMIUM = 64 };

struct stock {
    const struct build *build;
    struct hole sum; // over its holes; the worth includes premiums on types
    struct host_amount taken;
    uint32_t free;  // in hundredths of a GPU
    uint32_t whole; // GPUs
    uint32_t cohesion, linked;
    bool untouched;
};

// Also writes the size of each GPU's hole to `holes`, by physical index.
struct stock stock_of(const struct outlook *outlook, const struct build *build,
                      const struct usage *usage, uint32_t host, uint8_t *holes);
// Makes one GPU's hole `size` in the stock. `holes` is how they were, and is the caller's to
// update.
void stock_resize(struct stock *stock, const struct outlook *outlook, const uint8_t *holes,
                  uint32_t physical, uint32_t size);
// In GPUs: all that the stock is worth, and what has been taken off that for want of CPUs or
// memory.
double stock_worth(const struct stock *stock, const struct outlook *outlook);
double stock_stranded(const struct stock *stock, const struct outlook *outlook);

// What the hole itself loses by a change of size, whatever else is on its host.
static inline double hole_loss(const struct outlook *outlook, uint32_t type, uint32_t from,
                               uint32_t to)
{
    const struct hole *before = &outlook->holes[from], *after = &outlook->holes[to];
    return before->worth - after->worth + outlook->premium[type] * (before->fill - after->fill);
}

// Worths are compared as whole numbers, so that rounding errors do not break ties.
static inline int64_t worth_rounded(double gpus)
{
    return (int64_t)(gpus * 0x1p30 + 0.25);
}

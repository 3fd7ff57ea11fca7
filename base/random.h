// Seeded numbers that are the same on every machine (SplitMix64).
#pragma once

#include <stdint.h>

struct random {
    uint64_t state;
};

static inline uint64_t mix_bits(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline uint64_t random_next(struct random *random)
{
    return mix_bits(random->state += 0x9e3779b97f4a7c15);
}

static inline uint32_t random_below(struct random *random, uint32_t limit)
{
    return (uint32_t)((random_next(random) >> 32) * limit >> 32);
}

// Small pieces of whole-number arithmetic.
#pragma once

#include <stdint.h>

static inline uint32_t greatest_common_divisor(uint32_t a, uint32_t b)
{
    return b ? greatest_common_divisor(b, a % b) : a;
}

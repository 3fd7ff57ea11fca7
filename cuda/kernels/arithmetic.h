// Sums whose every input and result is a whole number small enough to be exact. No rounding mode or
// order of adding can then change a bit, so the host's answer is the only right one.
#pragma once

#include "cuda/kernels/patterns.h"

enum { ARITHMETIC_ROUNDS = 32, MATRIX_DEPTH = 8 };

// All of one lane's results from each unit, folded together.
struct lane_digests {
    uint64_t of[ARITHMETIC_UNITS];
};

// One to one in each argument, so a single wrong result always shows in the end.
PORTABLE uint64_t fold(uint64_t digest, uint64_t result)
{
    return scramble(digest ^ result);
}

PORTABLE int64_t signed_field(uint64_t bits, uint32_t first, uint32_t width)
{
    return (int64_t)(bits << (64 - first - width)) >> (64 - width);
}

PORTABLE uint32_t single_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

PORTABLE uint64_t double_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Below 2^24.
PORTABLE uint32_t single_result(uint64_t bits)
{
    return single_bits(fmaf((float)signed_field(bits, 0, 13), (float)signed_field(bits, 13, 12),
                            (float)signed_field(bits, 25, 24)));
}

// Below 2^53.
PORTABLE uint64_t double_result(uint64_t bits)
{
    return double_bits(fma((double)signed_field(bits, 0, 27), (double)signed_field(bits, 27, 27),
                           (double)signed_field(scramble(bits), 0, 53)));
}

// A warp computes D = A x B + C, where A is 16 x 8 and B is 8 x 8. Each row of A and column of B is
// the eight signed bytes of a hash, which both float16 and bfloat16 hold exactly.
PORTABLE uint64_t matrix_row(uint64_t seed, uint32_t row)
{
    return scramble(scramble(seed + row));
}

PORTABLE uint64_t matrix_column(uint64_t seed, uint32_t column)
{
    return matrix_row(seed, 16 + column);
}

PORTABLE float matrix_entry(uint64_t line, uint32_t k)
{
    return (float)(int32_t)signed_field(line, 8 * k, 8);
}

// A lane's four entries of C or D, as the instruction mma.m16n8k8 deals them out: entry i is in row
// lane / 4 + 8 * (i / 2) and column 2 * (lane % 4) + i % 2.
struct matrix_fragment {
    float entries[4];
};

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750

// Entries k and k + 1 of a line, as two 16-bit numbers.
PORTABLE uint32_t packed_pair(uint64_t line, uint32_t k, bool bfloat16)
{
    float first = matrix_entry(line, k), second = matrix_entry(line, k + 1);
    if (bfloat16)
        return single_bits(first) >> 16 | (single_bits(second) & 0xffff0000);
    uint16_t low, high;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(low) : "f"(first));
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(high) : "f"(second));
    return low | (uint32_t)high << 16;
}

#define TENSOR_CORE(type, c, top, bottom, column)                              \
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type ".f32 " \
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"         \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])              \
                 : "r"(top), "r"(bottom), "r"(column))

// All lanes call this together. Odd rounds use bfloat16, where the GPU has it.
PORTABLE struct matrix_fragment multiply_matrices(uint64_t seed, uint32_t round, uint32_t lane,
                                                  struct matrix_fragment c)
{
    bool bfloat16 = __CUDA_ARCH__ >= 800 && round % 2;
    uint32_t group = lane / 4, k = 2 * (lane % 4);
    uint32_t top = packed_pair(matrix_row(seed, group), k, bfloat16);
    uint32_t bottom = packed_pair(matrix_row(seed, group + 8), k, bfloat16);
    uint32_t column = packed_pair(matrix_column(seed, group), k, bfloat16);
#if __CUDA_ARCH__ >= 800
    if (bfloat16)
        TENSOR_CORE("bf16", c.entries, top, bottom, column);
#endif
    if (!bfloat16)
        TENSOR_CORE("f16", c.entries, top, bottom, column);
    return c;
}

#else

PORTABLE struct matrix_fragment multiply_matrices(uint64_t seed, uint32_t round, uint32_t lane,
                                                  struct matrix_fragment c)
{
    (void)round;
    UNROLLED
    for (uint32_t i = 0; i < 4; i++) {
        uint64_t row = matrix_row(seed, lane / 4 + 8 * (i / 2));
        uint64_t column = matrix_column(seed, 2 * (lane % 4) + i % 2);
        UNROLLED
        for (uint32_t k = 0; k < MATRIX_DEPTH; k++)
            c.entries[i] += matrix_entry(row, k) * matrix_entry(column, k);
    }
    return c;
}

#endif

PORTABLE struct lane_digests compute_digests(uint64_t seed, uint32_t lane)
{
    struct lane_digests digests = {{0, 0, 0, 0}};
    for (uint32_t round = 0; round < ARITHMETIC_ROUNDS; round++) {
        seed = scramble(seed + 1);
        uint64_t bits = scramble(scramble(seed ^ lane));
        digests.of[ARITHMETIC_INTEGER] =
            fold(digests.of[ARITHMETIC_INTEGER], bits * (bits >> lane) + seed);
        digests.of[ARITHMETIC_SINGLE] = fold(digests.of[ARITHMETIC_SINGLE], single_result(bits));
        digests.of[ARITHMETIC_DOUBLE] = fold(digests.of[ARITHMETIC_DOUBLE], double_result(bits));

        struct matrix_fragment c;
        UNROLLED
        for (uint32_t i = 0; i < 4; i++)
            c.entries[i] = (float)(int32_t)signed_field(bits, 15 * i, 19);
        struct matrix_fragment d = multiply_matrices(seed, round, lane, c);
        // Adding zero makes -0 into +0, since a sum that cancels may be either.
        UNROLLED
        for (uint32_t i = 0; i < 4; i++)
            digests.of[ARITHMETIC_TENSOR] =
                fold(digests.of[ARITHMETIC_TENSOR], single_bits(d.entries[i] + 0.0F));
    }
    return digests;
}

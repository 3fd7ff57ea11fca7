// What memory is filled with.
#pragma once

#include "cuda/kernels/kernels.h"

// A cheap hash that is one to one.
PORTABLE uint64_t scramble(uint64_t bits)
{
    bits *= 0x9e3779b97f4a7c15;
    return bits ^ bits >> 32;
}

PORTABLE struct memory_cell fill_pattern_cell(const struct fill_pattern *pattern, uint64_t number)
{
    struct memory_cell cell = {pattern->base.low + number * pattern->step.low,
                               pattern->base.high + number * pattern->step.high};
    return cell;
}

PORTABLE struct fill_pattern fill_pattern_scrambled(uint64_t seed)
{
    struct fill_pattern pattern = {
        {scramble(seed), scramble(~seed)},
        {scramble(scramble(seed + 1)) | 1, scramble(scramble(seed + 2)) | 1}};
    return pattern;
}

PORTABLE struct fill_pattern fill_pattern_complement(struct fill_pattern pattern)
{
    struct fill_pattern complement = {{~pattern.base.low, ~pattern.base.high},
                                      {0 - pattern.step.low, 0 - pattern.step.high}};
    return complement;
}

// An element's bits follow from its index in the whole tensor, whichever rank holds it. An element
// of fewer than 8 bytes takes the low ones.
PORTABLE uint64_t element_bits(uint64_t seed, uint64_t index)
{
    return scramble(index + seed);
}

// Elements that are evenly spaced in the whole tensor: the rest of one of the shard's rows.
struct shard_row {
    uint64_t index, left;
};

PORTABLE struct shard_row shard_row_from(const struct shard_view *shard, uint64_t element)
{
    const struct layout *layout = &shard->layout;
    struct shard_row row = {shard->offset, 0};
    for (uint32_t d = layout->dimensions; d-- > 0;) {
        uint64_t outer = d > 0 ? element / layout->sizes[d] : 0;
        uint64_t place = element - outer * layout->sizes[d];
        row.index += place * layout->strides[d];
        if (d == layout->dimensions - 1)
            row.left = layout->sizes[d] - place;
        element = outer;
    }
    return row;
}

// A cell of evenly spaced elements. Where `width` is a constant, it needs no loop and no branch.
PORTABLE struct memory_cell even_cell(uint64_t seed, uint64_t index, uint64_t stride,
                                      uint32_t width)
{
    uint64_t mask = UINT64_MAX >> (64 - width), count = 64 / width;
    struct memory_cell cell = {0, 0};
    UNROLLED
    for (uint32_t i = 0; i < count; i++) {
        cell.low |= (element_bits(seed, index + i * stride) & mask) << i * width;
        cell.high |= (element_bits(seed, index + (count + i) * stride) & mask) << i * width;
    }
    return cell;
}

// A shard's elements lie packed in row-major order, with zeros after the last.
PORTABLE struct memory_cell shard_cell(const struct kernel_args *args, uint64_t number)
{
    const struct shard_view *shard = &args->shard;
    uint32_t width = 8 * shard->element_size;
    uint64_t mask = width < 64 ? ((uint64_t)1 << width) - 1 : UINT64_MAX;
    uint64_t stride = shard->layout.strides[shard->layout.dimensions - 1];
    uint64_t element = number * (128 / width);
    struct shard_row row = shard_row_from(shard, element);
    // Nearly every cell lies within one row, and narrow elements are too many to take one by one.
    if (width <= 32 && row.left >= 128 / width && element < shard->elements)
        return width == 8    ? even_cell(args->seed, row.index, stride, 8)
               : width == 16 ? even_cell(args->seed, row.index, stride, 16)
                             : even_cell(args->seed, row.index, stride, 32);

    struct memory_cell cell = {0, 0};
    for (uint32_t bit = 0; bit < 128 && element < shard->elements; bit += width, element++) {
        if (row.left == 0)
            row = shard_row_from(shard, element);
        uint64_t bits = element_bits(args->seed, row.index) & mask;
        if (bit < 64)
            cell.low |= bits << bit;
        else
            cell.high |= bits << (bit - 64);
        row.index += stride;
        row.left--;
    }
    if (width == 128)
        cell.high = ~cell.low;
    return cell;
}

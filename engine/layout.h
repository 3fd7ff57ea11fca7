// Strided views of a row-major array: the groups of a mesh, and the shards of a tensor.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_DIMENSIONS 16
#define LAYOUT_KEEP_NONE (-1)

struct layout {
    uint32_t dimensions;
    uint64_t sizes[MAX_DIMENSIONS], strides[MAX_DIMENSIONS]; // outermost first, in elements
};

struct layout layout_row_major(const uint64_t *shape, uint32_t dimensions);
uint64_t layout_element_count(const struct layout *layout);
// Drops dimensions of size 1 and merges contiguous neighbours. Dimension `*kept` stays as it is,
// and `*kept` becomes its new index. Fails, changing nothing, if there is no such dimension.
// A single element collapses to one dimension of size 1 and stride 1, and `*kept` to 0.
bool layout_collapse(struct layout *layout, int *kept);

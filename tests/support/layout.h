// The plain way to address a strided view, to hold quicker ones to.
#pragma once

#include "engine/layout.h"

// Where the view's element `index`, counted in row-major order, lies in the array.
static inline uint64_t layout_offset(const struct layout *layout, uint64_t index)
{
    uint64_t offset = 0;
    for (uint32_t i = layout->dimensions; i-- > 0; index /= layout->sizes[i])
        offset += index % layout->sizes[i] * layout->strides[i];
    return offset;
}

#include "engine/layout.h"

struct layout layout_row_major(const uint64_t *shape, uint32_t dimensions)
{
    struct layout layout = {.dimensions = dimensions};
    uint64_t stride = 1;
    for (uint32_t i = dimensions; i-- > 0; stride *= shape[i]) {
        layout.sizes[i] = shape[i];
        layout.strides[i] = stride;
    }
    return layout;
}

uint64_t layout_element_count(const struct layout *layout)
{
    uint64_t count = 1;
    for (uint32_t i = 0; i < layout->dimensions; i++)
        count *= layout->sizes[i];
    return count;
}

bool layout_collapse(struct layout *layout, int *kept)
{
    if (*kept < LAYOUT_KEEP_NONE || *kept >= (int)layout->dimensions)
        return false;

    struct layout result = {0};
    int kept_at = LAYOUT_KEEP_NONE, last = -1;
    for (int i = 0; i < (int)layout->dimensions; i++) {
        uint64_t size = layout->sizes[i], stride = layout->strides[i];
        if (size == 1 && i != *kept)
            continue;
        bool merges =
            last >= 0 && last != kept_at && i != *kept && result.strides[last] == size * stride;
        if (!merges)
            result.sizes[++last] = 1;
        result.sizes[last] *= size;
        result.strides[last] = stride;
        if (i == *kept)
            kept_at = last;
    }
    result.dimensions = (uint32_t)(last + 1);

    if (last < 0 || (last == 0 && result.sizes[0] == 1)) {
        result = (struct layout){.dimensions = 1, .sizes = {1}, .strides = {1}};
        kept_at = 0;
    }
    *layout = result;
    *kept = kept_at;
    return true;
}

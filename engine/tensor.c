#include "engine/tensor.h"

struct shard tensor_shard(const struct tensor *tensor, const struct mesh *mesh, uint32_t position)
{
    struct shard shard = {.layout = layout_row_major(tensor->shape, tensor->dimensions)};
    for (uint32_t i = 0; i < tensor->dimensions; i++) {
        uint64_t whole = tensor->shape[i], start = 0, size = whole;
        if (tensor->shard_axis[i] != NOT_SHARDED) {
            struct mesh_groups groups = mesh_groups(mesh, (uint32_t)tensor->shard_axis[i]);
            uint64_t largest = (whole + groups.length - 1) / groups.length;
            start = MIN(position / groups.stride % groups.length * largest, whole);
            size = MIN(largest, whole - start);
        }
        shard.shape[i] = shard.layout.sizes[i] = size;
        shard.offset += start * shard.layout.strides[i];
    }
    shard.bytes = layout_element_count(&shard.layout) * tensor->element_size;
    int kept = LAYOUT_KEEP_NONE;
    layout_collapse(&shard.layout, &kept);
    return shard;
}

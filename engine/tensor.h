// Tensors sharded over the axes of a job's first mesh.
#pragma once

#include "engine/mesh.h"

#define NOT_SHARDED (-1)

struct tensor {
    const char *name, *dtype;
    uint32_t element_size, dimensions;
    uint64_t shape[MAX_DIMENSIONS];
    int32_t shard_axis[MAX_DIMENSIONS]; // or NOT_SHARDED
};

struct shard {
    uint64_t shape[MAX_DIMENSIONS]; // an uneven split rounds up, so the last shards are smaller
    uint64_t bytes;
    uint64_t offset;      // of its first element in the whole tensor
    struct layout layout; // collapsed
};

// The shard at a row-major position of the mesh. That of position 0 is the largest.
struct shard tensor_shard(const struct tensor *tensor, const struct mesh *mesh, uint32_t position);

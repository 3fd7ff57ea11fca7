#include "config/request/parts.h"

#include <string.h>

// clang-format off
#define DTYPES(DTYPE) \
    DTYPE(float64, 8) DTYPE(float32, 4) DTYPE(float16, 2) DTYPE(bfloat16, 2) DTYPE(float8, 1) \
    DTYPE(int64, 8) DTYPE(int32, 4) DTYPE(int16, 2) DTYPE(int8, 1) \
    DTYPE(uint64, 8) DTYPE(uint32, 4) DTYPE(uint16, 2) DTYPE(uint8, 1) DTYPE(bool, 1) \
    DTYPE(complex128, 16) DTYPE(complex64, 8) DTYPE(float8_e4m3fn, 1) DTYPE(float8_e5m2, 1) \
    DTYPE(fp64, 8) DTYPE(fp32, 4) DTYPE(fp16, 2) DTYPE(bf16, 2) DTYPE(fp8, 1) \
    DTYPE(double, 8) DTYPE(float, 4) DTYPE(half, 2)
// clang-format on
#define DTYPE_NAME(name, size) #name,
#define DTYPE_SIZE(name, size) size,
static const char *const dtype_names[] = {DTYPES(DTYPE_NAME)};
static const uint8_t dtype_sizes[] = {DTYPES(DTYPE_SIZE)};

static bool too_large(struct place place, const char *what, struct error *error)
{
    error_at(error, place, "the size of %s overflows", what);
    return error_help(error, "the limit is just under 8EiB; check the shapes");
}

static bool read_shape(struct field shape, struct tensor *tensor, struct error *error)
{
    tensor->dimensions = field_length(shape);
    if (tensor->dimensions > MAX_DIMENSIONS) {
        error_at(error, shape.node->place, "a tensor has at most %d dimensions", MAX_DIMENSIONS);
        return error_help(error, "multiply the dimensions that are not sharded into one");
    }
    int64_t bytes = tensor->element_size;
    for (uint32_t i = 0; i < tensor->dimensions; i++) {
        tensor->shard_axis[i] = NOT_SHARDED;
        if (!field_large_count(field_item(shape, i), 1, INT64_MAX, &tensor->shape[i], error))
            return false;
        if (__builtin_mul_overflow(bytes, tensor->shape[i], &bytes))
            return too_large(shape.node->place, "the tensor", error);
    }
    return true;
}

static bool read_shard(struct field shard, const struct mesh *mesh, struct tensor *tensor,
                       struct error *error)
{
    if (!shard.node)
        return true;
    if (field_length(shard) != tensor->dimensions) {
        error_at(error, shard.node->place, "`shard` needs an entry for each of the %u dimension%s",
                 tensor->dimensions, text_plural(tensor->dimensions));
        return error_help(error, "write null for a dimension that is not split: [null, tp]");
    }
    const struct yaml_node *used[MAX_DIMENSIONS] = {0};
    for (uint32_t i = 0; i < tensor->dimensions; i++) {
        struct field entry = field_item(shard, i);
        const char *name = NULL;
        if (node_is_blank(entry.node))
            continue;
        if (!field_word(entry, &name, error))
            return false;
        // Not by number: where -1 is the last axis here, other tools mean "not split" by it.
        const struct axis *axis = mesh_find_axis(mesh, name);
        if (!axis && node_is(entry.node, "none"))
            continue;
        if (!axis || !text_equal(axis->name, name))
            return unknown_axis(mesh, entry.node, error);
        int32_t index = tensor->shard_axis[i] = (int32_t)(axis - mesh->axes);
        if (used[index])
            return given_twice("axis", name, entry.node->place, used[index]->place, error);
        used[index] = entry.node;
    }
    return true;
}

static bool read_tensor(const struct yaml_node *node, const struct mesh *mesh,
                        struct tensor *tensor, struct error *error)
{
    union tensor_keys keys;
    size_t dtype = 0;
    if (!keys_read(node, &tensor_key_set, keys.all, error) || !field_require(keys.name, error) ||
        !field_require(keys.shape, error) || !field_require(keys.dtype, error) ||
        !field_word(keys.name, &tensor->name, error) ||
        !field_choice(keys.dtype, dtype_names, COUNT_OF(dtype_names), &dtype, error))
        return false;
    tensor->dtype = dtype_names[dtype];
    tensor->element_size = dtype_sizes[dtype];
    return read_shape(keys.shape, tensor, error) && read_shard(keys.shard, mesh, tensor, error);
}

bool read_tensors(struct arena *arena, struct field tensors, struct job *job, struct error *error)
{
    const struct mesh *mesh = &job->meshes.items[0];
    uint32_t count = field_length(tensors);
    struct map names = {0};
    job->tensors.items = NEW_ARRAY(arena, struct tensor, count);
    job->tensors.count = job->tensors.capacity = count;
    for (uint32_t i = 0; i < count; i++) {
        const struct yaml_node *node = field_item(tensors, i).node;
        struct tensor *tensor = &job->tensors.items[i];
        if (!read_tensor(node, mesh, tensor, error))
            return false;
        uint32_t first = map_add(arena, &names, tensor->name, strlen(tensor->name), i);
        if (first != i)
            return given_twice("tensor name", tensor->name, node->place,
                               field_item(tensors, first).node->place, error);
        job->shard_memory += tensor_shard(tensor, mesh, 0).bytes;
        if (job->shard_memory > INT64_MAX - job->memory)
            return too_large(node->place, "the job's memory with its tensors", error);
    }
    return true;
}

#include "engine/mesh.h"

#include <stdlib.h>
#include <string.h>

struct mesh_groups mesh_groups(const struct mesh *mesh, uint32_t axis)
{
    uint64_t shape[MAX_DIMENSIONS] = {0};
    for (uint32_t i = 0; i < mesh->axis_count; i++)
        shape[i] = mesh->axes[i].size;
    struct layout layout = layout_row_major(shape, mesh->axis_count);
    int kept = (int)axis;
    layout_collapse(&layout, &kept);
    uint32_t length = (uint32_t)layout.sizes[kept];
    return (struct mesh_groups){mesh->ids, mesh->size / length, length,
                                (uint32_t)layout.strides[kept]};
}

uint32_t mesh_position(const struct mesh *mesh, uint32_t rank)
{
    if (!mesh->ids)
        return rank < mesh->size ? rank : NOT_IN_MESH;
    for (uint32_t position = 0; position < mesh->size; position++)
        if (mesh->ids[position] == rank)
            return position;
    return NOT_IN_MESH;
}

struct axis *mesh_find_axis(const struct mesh *mesh, const char *name)
{
    for (uint32_t i = 0; i < mesh->axis_count; i++)
        if (text_equal(mesh->axes[i].name, name))
            return &mesh->axes[i];
    char *end;
    long number = strtol(name, &end, 10), count = mesh->axis_count;
    if (end == name || *end || number < -count || number >= count)
        return NULL;
    return &mesh->axes[number < 0 ? number + count : number];
}

const char *mesh_text(struct arena *arena, const struct mesh *mesh)
{
    struct strings axes = {0};
    for (uint32_t i = 0; i < mesh->axis_count; i++)
        LIST_ADD(arena, &axes, text_format(arena, "%s %u", mesh->axes[i].name, mesh->axes[i].size));
    return text_format(arena, "[%s]", text_join(arena, &axes, ", "));
}

bool mesh_equal(const struct mesh *a, const struct mesh *b)
{
    if (a->axis_count != b->axis_count)
        return false;
    for (uint32_t i = 0; i < a->axis_count; i++)
        if (a->axes[i].size != b->axes[i].size)
            return false;
    for (uint32_t position = 0; a->ids != b->ids && position < a->size; position++)
        if (mesh_rank_at(a, position) != mesh_rank_at(b, position))
            return false;
    return true;
}

static int compare_ranks(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

struct mesh mesh_merge(struct arena *arena, const struct mesh *const *meshes, size_t count)
{
    // Ranks 0 to size - 1 are all present, and need no list. `beyond` has the others.
    uint32_t size = 0;
    for (size_t i = 0; i < count; i++)
        if (meshes[i] && !meshes[i]->ids)
            size = MAX(size, meshes[i]->size);
    struct arena scratch = {0};
    LIST(uint32_t) beyond = {0};
    for (size_t i = 0; i < count; i++)
        for (uint32_t at = 0; meshes[i] && meshes[i]->ids && at < meshes[i]->size; at++)
            if (meshes[i]->ids[at] >= size)
                LIST_ADD(&scratch, &beyond, meshes[i]->ids[at]);
    if (beyond.count)
        qsort(beyond.items, beyond.count, sizeof *beyond.items, compare_ranks);

    uint32_t *ids = NULL;
    for (size_t i = 0; i < beyond.count; i++) {
        uint32_t rank = beyond.items[i];
        if (i > 0 && rank == beyond.items[i - 1])
            continue;
        if (!ids && rank != size) {
            ids = NEW_ARRAY(arena, uint32_t, size + beyond.count - i);
            for (uint32_t at = 0; at < size; at++)
                ids[at] = at;
        }
        if (ids)
            ids[size] = rank;
        size++;
    }
    arena_free(&scratch);

    struct axis *axis = NEW(arena, struct axis);
    *axis = (struct axis){.name = "d0", .size = size, .traffic = 1};
    return (struct mesh){.axes = axis, .axis_count = 1, .size = size, .ids = ids};
}

const struct mesh *mesh_compatible(struct arena *arena, const struct mesh *a, const struct mesh *b)
{
    if (!a || !b)
        return a ? a : b;
    if (mesh_equal(a, b))
        return a;
    uint32_t together = mesh_merge(arena, (const struct mesh *[]){a, b}, 2).size;
    if (together == a->size && together == b->size)
        return b->axis_count > a->axis_count ? b : a;
    return together == a->size ? a : together == b->size ? b : NULL;
}

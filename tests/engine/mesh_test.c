// Meshes, and the tensors that are sharded over them.
#include "engine/tensor.h"

#include "tests/support/layout.h"
#include "tests/support/reading.h"

#define IDS(...) ((const uint32_t[]){__VA_ARGS__})
#define MESHES(...) \
    (const struct mesh *[]){__VA_ARGS__}, COUNT_OF(((const struct mesh *[]){__VA_ARGS__}))

// `shape` is like "dp 2 tp 4".
static const struct mesh *mesh_of(void **state, const char *shape, const uint32_t *ids)
{
    struct arena *arena = ((struct error *)*state)->arena;
    struct mesh *mesh = NEW(arena, struct mesh);
    *mesh = (struct mesh){.axes = NEW_ARRAY(arena, struct axis, 4), .size = 1, .ids = ids};
    for (const char *at = shape; at < shape + strlen(shape); at += MIN(5, strlen(at))) {
        uint32_t size = (uint32_t)(at[3] - '0');
        mesh->axes[mesh->axis_count++] = (struct axis){text_copy(arena, at, 2), .size = size};
        mesh->size *= size;
    }
    return mesh;
}

static void a_mesh_describes_itself(void **state)
{
    const struct mesh *mesh = mesh_of(state, "dp 3 tp 2", IDS(4, 5, 0, 1, 8, 9));
    assert_string_equal(mesh_text(((struct error *)*state)->arena, mesh), "[dp 3, tp 2]");
    assert_int_equal(mesh_find_axis(mesh, "dp")->size, 3);
    assert_int_equal(mesh_find_axis(mesh, "tp")->size, 2);
    assert_int_equal(mesh_find_axis(mesh, "0")->size, 3);
    assert_int_equal(mesh_find_axis(mesh, "-1")->size, 2);
    assert_null(mesh_find_axis(mesh, "pp"));
    assert_null(mesh_find_axis(mesh, "2"));
    assert_null(mesh_find_axis(mesh, "-3"));

    assert_int_equal(mesh_position(mesh, 2), NOT_IN_MESH);
    assert_int_equal(mesh_position(mesh, 1), 3);
    const struct mesh *plain = mesh_of(state, "dp 3 tp 2", NULL);
    assert_true(mesh_position(plain, 0) == 0 && mesh_position(plain, 6) == NOT_IN_MESH);
}

static void equality_is_shape_and_ordered_ids(void **state)
{
    const struct mesh *mesh = mesh_of(state, "dp 2 tp 2", NULL);
    assert_true(mesh_equal(mesh, mesh));
    assert_true(mesh_equal(mesh, mesh_of(state, "xx 2 yy 2", IDS(0, 1, 2, 3))));
    assert_false(mesh_equal(mesh, mesh_of(state, "dp 2 tp 2", IDS(0, 2, 1, 3))));
    assert_false(mesh_equal(mesh, mesh_of(state, "dp 1 tp 4", NULL)));
    assert_false(mesh_equal(mesh, mesh_of(state, "dp 2 tp 3", NULL)));
    assert_false(mesh_equal(mesh, mesh_of(state, "dp 4", NULL)));
}

static void the_compatible_mesh_covers_the_other(void **state)
{
    struct arena *arena = ((struct error *)*state)->arena;
    const struct mesh *grid = mesh_of(state, "dp 2 tp 2", NULL);
    const struct mesh *row = mesh_of(state, "dp 1 tp 4", IDS(3, 2, 1, 0));
    const struct mesh *flat = mesh_of(state, "dp 4", NULL);
    const struct mesh *part = mesh_of(state, "pp 1 dp 1 tp 2", IDS(1, 3));
    const struct mesh *overlapping = mesh_of(state, "dp 2", IDS(3, 4));
    const struct mesh *const examples[][3] = {
        {grid, NULL, grid},        {NULL, grid, grid},
        {NULL, NULL, NULL},        {grid, mesh_of(state, "xx 2 yy 2", NULL), grid},
        {grid, row, grid},         {row, grid, row},
        {flat, grid, grid},        {grid, flat, grid},
        {grid, part, grid},        {part, grid, grid},
        {grid, overlapping, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        assert_ptr_equal(mesh_compatible(arena, examples[i][0], examples[i][1]), examples[i][2]);
}

static void merging_gives_every_rank_once_in_order(void **state)
{
    struct arena *arena = ((struct error *)*state)->arena;
    const struct mesh *grid = mesh_of(state, "dp 2 tp 2", IDS(2, 0, 3, 1));
    const struct mesh *four = mesh_of(state, "d0 4", NULL), *two = mesh_of(state, "d0 2", NULL);
    const struct mesh merges[] = {
        mesh_merge(arena, MESHES(grid, NULL)),
        mesh_merge(arena, MESHES(NULL, grid)),
        mesh_merge(arena, MESHES(grid, grid)),
        mesh_merge(arena, MESHES(two, grid)),
        mesh_merge(arena, MESHES(two, mesh_of(state, "dp 1 tp 2", IDS(3, 2)))),
    };
    for (size_t i = 0; i < COUNT_OF(merges); i++)
        assert_true(mesh_equal(&merges[i], four) && !merges[i].ids);

    struct mesh gapped = mesh_merge(arena, MESHES(mesh_of(state, "dp 3", IDS(9, 2, 7)), two));
    assert_true(mesh_equal(&gapped, mesh_of(state, "d0 5", IDS(0, 1, 2, 7, 9))));
    assert_int_equal(mesh_merge(arena, MESHES(NULL)).size, 0);
}

static const char *groups_text(void **state, const struct mesh *mesh, uint32_t axis)
{
    struct text text = {.arena = ((struct error *)*state)->arena};
    struct mesh_groups groups = mesh_groups(mesh, axis);
    for (uint32_t group = 0; group < groups.count; group++)
        for (uint32_t member = 0; member < groups.length; member++)
            text_add_format(&text, "%s%x", group && !member ? " " : "",
                            mesh_group_rank(&groups, group, member));
    return text_string(&text);
}

static void groups_run_along_an_axis(void **state)
{
    const struct mesh *mesh = mesh_of(state, "pp 2 dp 3 xx 1 tp 2", NULL);
    assert_string_equal(groups_text(state, mesh, 0), "06 17 28 39 4a 5b");
    assert_string_equal(groups_text(state, mesh, 1), "024 135 68a 79b");
    assert_string_equal(groups_text(state, mesh, 2), "0 1 2 3 4 5 6 7 8 9 a b");
    assert_string_equal(groups_text(state, mesh, 3), "01 23 45 67 89 ab");
    assert_string_equal(groups_text(state, mesh_of(state, "dp 2 tp 2", IDS(3, 0, 1, 2)), 0),
                        "31 02");
    assert_string_equal(groups_text(state, mesh_of(state, "dp 1 tp 1", NULL), 1), "0");
}

static void a_shard_is_a_collapsed_view(void **state)
{
    const struct mesh *mesh = mesh_of(state, "dp 2 tp 8", NULL);
    struct tensor tensor = {"w", "bf16", 2, 3, {4, 100, 640}, {NOT_SHARDED, NOT_SHARDED, 1}};
    struct shard shard = tensor_shard(&tensor, mesh, 11);
    assert_memory_equal(shard.shape, ((uint64_t[]){4, 100, 80}), 3 * sizeof(uint64_t));
    assert_int_equal(shard.bytes, 4 * 100 * 80 * 2);
    assert_int_equal(shard.offset, 3 * 80);
    assert_int_equal(shard.layout.dimensions, 2);
    assert_memory_equal(shard.layout.sizes, ((uint64_t[]){400, 80}), 2 * sizeof(uint64_t));
    assert_memory_equal(shard.layout.strides, ((uint64_t[]){640, 1}), 2 * sizeof(uint64_t));
}

static void uneven_shards_cover_each_element_once(void **state)
{
    const struct mesh *mesh = mesh_of(state, "dp 3 tp 4", NULL);
    struct tensor tensor = {"w", "int8", 1, 3, {5, 2, 7}, {1, NOT_SHARDED, 0}};
    int owners[5 * 2 * 7] = {0};
    for (uint32_t position = 0; position < mesh->size; position++) {
        struct shard shard = tensor_shard(&tensor, mesh, position);
        for (uint64_t i = 0; i < shard.bytes; i++)
            owners[shard.offset + layout_offset(&shard.layout, i)]++;
    }
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        assert_int_equal(owners[i], 1);
    assert_int_equal(tensor_shard(&tensor, mesh, 0).bytes, 2 * 2 * 3);
    assert_int_equal(tensor_shard(&tensor, mesh, 3).bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(a_mesh_describes_itself),
        READING_TEST(equality_is_shape_and_ordered_ids),
        READING_TEST(the_compatible_mesh_covers_the_other),
        READING_TEST(merging_gives_every_rank_once_in_order),
        READING_TEST(groups_run_along_an_axis),
        READING_TEST(a_shard_is_a_collapsed_view),
        READING_TEST(uneven_shards_cover_each_element_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

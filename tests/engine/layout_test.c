#include "engine/layout.h"

#include "base/arena.h"
#include "base/random.h"
#include "tests/support/layout.h"
#include "tests/support/test.h"

enum { NONE = LAYOUT_KEEP_NONE };

static void assert_same_layout(const struct layout *a, const struct layout *b)
{
    assert_int_equal(a->dimensions, b->dimensions);
    assert_memory_equal(a->sizes, b->sizes, a->dimensions * sizeof *a->sizes);
    assert_memory_equal(a->strides, b->strides, a->dimensions * sizeof *a->strides);
}

static void dimensions_collapse(void **state)
{
    (void)state;
    static const struct {
        struct layout before, after;
        int kept, kept_after;
    } examples[] = {
        // Contiguous.
        {{2, {5, 3}, {3, 1}}, {1, {15}, {1}}, NONE, NONE},
        {{3, {2, 4, 9}, {36, 9, 1}}, {1, {72}, {1}}, NONE, NONE},
        // Rows with padding after each.
        {{3, {5, 2, 3}, {8, 4, 1}}, {2, {10, 3}, {4, 1}}, NONE, NONE},
        // Every third element.
        {{2, {4, 5}, {15, 3}}, {1, {20}, {3}}, NONE, NONE},
        // Two runs, with a gap between.
        {{4, {2, 7, 4, 3}, {350, 50, 9, 3}}, {2, {14, 12}, {50, 3}}, NONE, NONE},
        // Ones go, whatever their stride, and broadcast dimensions merge.
        {{5, {1, 6, 1, 2, 3}, {9, 0, 40, 0, 1}}, {2, {12, 3}, {0, 1}}, NONE, NONE},
        // One element.
        {{3, {1, 1, 1}, {8, 30, 5}}, {1, {1}, {1}}, NONE, 0},
        {{3, {1, 1, 1}, {8, 30, 5}}, {1, {1}, {1}}, 2, 0},
        // A kept dimension merges with neither neighbour, and may move.
        {{4, {2, 7, 4, 3}, {350, 50, 9, 3}}, {3, {2, 7, 12}, {350, 50, 3}}, 1, 1},
        {{4, {2, 7, 4, 3}, {350, 50, 9, 3}}, {3, {14, 4, 3}, {50, 9, 3}}, 2, 1},
        {{3, {2, 1, 3}, {3, 3, 1}}, {3, {2, 1, 3}, {3, 3, 1}}, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct layout layout = examples[i].before;
        int kept = examples[i].kept;
        assert_true(layout_collapse(&layout, &kept));
        assert_same_layout(&layout, &examples[i].after);
        assert_int_equal(kept, examples[i].kept_after);
    }
}

static void keeping_an_absent_dimension_fails(void **state)
{
    (void)state;
    const struct layout before = {2, {1, 1}, {4, 9}};
    static const int absent[] = {2, 7, -2};
    for (size_t i = 0; i < COUNT_OF(absent); i++) {
        struct layout layout = before;
        int kept = absent[i];
        assert_false(layout_collapse(&layout, &kept));
        assert_same_layout(&layout, &before);
        assert_int_equal(kept, absent[i]);
    }
}

static void offsets_follow_row_major_order(void **state)
{
    (void)state;
    struct layout layout = layout_row_major((const uint64_t[]){2, 3, 4}, 3);
    assert_same_layout(&layout, &(struct layout){3, {2, 3, 4}, {12, 4, 1}});
    layout.sizes[2] = 2;
    assert_int_equal(layout_element_count(&layout), 12);
    assert_int_equal(layout_offset(&layout, 2), 4);
    assert_int_equal(layout_offset(&layout, 11), 21);
}

static void collapsing_moves_no_element(void **state)
{
    (void)state;
    struct random random = {3};
    for (int round = 0; round < 2000; round++) {
        uint64_t shape[5];
        uint32_t dimensions = 1 + random_below(&random, COUNT_OF(shape));
        for (uint32_t i = 0; i < dimensions; i++)
            shape[i] = 1 + random_below(&random, 3);
        struct layout view = layout_row_major(shape, dimensions);
        for (uint32_t i = 0; i < dimensions; i++)
            view.sizes[i] = 1 + random_below(&random, (uint32_t)shape[i]);

        struct layout collapsed = view;
        int was = (int)random_below(&random, dimensions + 1) - 1, kept = was;
        assert_true(layout_collapse(&collapsed, &kept));
        assert_true(was == NONE || collapsed.sizes[kept] == view.sizes[was]);
        assert_int_equal(layout_element_count(&collapsed), layout_element_count(&view));
        for (uint64_t i = 0; i < layout_element_count(&view); i++)
            assert_int_equal(layout_offset(&collapsed, i), layout_offset(&view, i));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dimensions_collapse),
        cmocka_unit_test(keeping_an_absent_dimension_fails),
        cmocka_unit_test(offsets_follow_row_major_order),
        cmocka_unit_test(collapsing_moves_no_element),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

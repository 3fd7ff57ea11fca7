#include <stdlib.h>

#include "base/map.h"
#include "base/random.h"
#include "base/sort.h"
#include "tests/support/reading.h"

static struct arena *arena_of(void **state)
{
    return ((struct error *)*state)->arena;
}

static void lists_keep_their_items_as_they_grow_side_by_side(void **state)
{
    LIST(uint32_t) small = {0};
    LIST(uint64_t) large = {0};
    for (uint32_t i = 0; i < 100000; i++) {
        LIST_ADD(arena_of(state), &small, i);
        LIST_ADD(arena_of(state), &large, mix_bits(i));
    }
    for (uint32_t i = 0; i < 100000; i++)
        assert_true(small.items[i] == i && large.items[i] == mix_bits(i));
}

static void a_map_keeps_the_first_index_of_each_key(void **state)
{
    struct map map = {0};
    assert_int_equal(map_find(&map, "a", 1), MAP_ABSENT);
    for (uint32_t i = 0; i < 3000; i++) {
        const char *key = text_format(arena_of(state), "host-%u", i % 1000);
        assert_int_equal(map_add(arena_of(state), &map, key, strlen(key), i), i % 1000);
    }
    assert_int_equal(map_find(&map, "host-999", 7), 99);
    assert_int_equal(map_find(&map, "host-1000", 9), MAP_ABSENT);
}

static int ascending(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void keys_sort_as_qsort_does(void **state)
{
    struct random random = {1};
    for (int round = 0; round < 200; round++) {
        uint32_t count = random_below(&random, 300), shift = random_below(&random, 64);
        uint64_t *keys = NEW_ARRAY(arena_of(state), uint64_t, count);
        for (uint32_t i = 0; i < count; i++)
            keys[i] =
                round % 2 ? random_next(&random) >> shift : sort_key(random_below(&random, 900), i);
        uint64_t *expected = COPY_ARRAY(arena_of(state), keys, count);
        qsort(expected, count, sizeof *expected, ascending);
        sort_keys(keys, count);
        assert_memory_equal(keys, expected, count * sizeof *keys);
    }
}

static void text_of_any_length_is_formatted_whole(void **state)
{
    for (int width = 250; width < 260; width++)
        assert_int_equal(strlen(text_format(arena_of(state), "%*d", width, 1)), width);
}

static void only_likely_slips_get_a_suggestion(void **state)
{
    (void)state;
    static const char *const keys[] = {"replicas", "tasks", "at"};
    assert_string_equal(text_closest("Replcias", keys, 3), "replicas");
    assert_string_equal(text_closest("task", keys, 3), "tasks");
    assert_null(text_closest("memory", keys, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(lists_keep_their_items_as_they_grow_side_by_side),
        READING_TEST(a_map_keeps_the_first_index_of_each_key),
        READING_TEST(keys_sort_as_qsort_does),
        READING_TEST(text_of_any_length_is_formatted_whole),
        cmocka_unit_test(only_likely_slips_get_a_suggestion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

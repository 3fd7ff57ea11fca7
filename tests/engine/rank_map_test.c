#include "engine/rank_map.h"

#include "tests/support/test.h"

static void a_gpu_is_known_by_uuid_where_both_sides_have_one(void **state)
{
    (void)state;
    struct device_ref gpu = {"a", "GPU-x", 0};
    assert_true(device_ref_same(gpu, (struct device_ref){"b", "GPU-x", 3}));
    assert_true(device_ref_same(gpu, (struct device_ref){"a", NULL, 0}));
    assert_false(device_ref_same(gpu, (struct device_ref){"a", "GPU-y", 0}));
    assert_false(device_ref_same(gpu, (struct device_ref){"a", NULL, 1}));
    assert_false(device_ref_same(gpu, (struct device_ref){"b", NULL, 0}));
}

static void ranks_are_matched_by_job_replica_and_number(void **state)
{
    (void)state;
    struct device_ref old[] = {{"a", NULL, 0}, {"a", NULL, 1}, {"b", NULL, 0}, {"b", NULL, 1}};
    struct device_ref new[] = {{"a", NULL, 0}, {"c", NULL, 1}, {"b", NULL, 0}};
    struct device_ref cpu[] = {{"a", NULL, NO_GPU}};
    struct rank_map_job before[] = {{"gone", 1, 1, cpu}, {"kept", 1, 1, cpu}, {"j", 2, 2, old}};
    struct rank_map_job after[] = {{"j", 1, 3, new}, {"kept", 1, 1, cpu}};
    struct arena arena = {0};
    struct moves moves =
        rank_map_moves(&arena, &(struct rank_map){before, 3, 3}, &(struct rank_map){after, 2, 2});
    struct text text = {.arena = &arena};
    LIST_EACH (move, &moves)
        text_add_format(&text, "%s/%u/%u %s>%s\n", move->job, move->replica, move->rank,
                        move->from.host ? move->from.host : "", move->to.host ? move->to.host : "");
    assert_string_equal(text_string(&text),
                        "j/0/1 a>c\nj/0/2 >b\nj/1/0 b>\nj/1/1 b>\ngone/0/0 a>\n");
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_is_known_by_uuid_where_both_sides_have_one),
        cmocka_unit_test(ranks_are_matched_by_job_replica_and_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// What the solver chooses, in cases whose best answer is known.
#include "engine/score/cost.h"
#include "tests/support/solving.h"

static const char pairs[] =
    "hosts: [{names: a, gpus: {count: 5, memory: 80GiB, nvlink: [[0, 1], [2, 3]]}}]";

static uint64_t cost_on(struct error *error, const char *cluster, const char *request)
{
    struct solving solving = solving_new(error, cluster);
    return solving_plan(&solving, request)->cost;
}

static void one_gpu_leaves_nvlink_pairs_whole(void **state)
{
    struct solving solving = solving_new(*state, pairs);
    solving_plan(&solving, "jobs: [{name: j}]");
    assert_string_equal(solving_devices(&solving, 0), "a:4");
    solving_hold(&solving, "a", 1 << 4 | 1 << 2, 1);
    solving_plan(&solving, "jobs: [{name: j}]");
    assert_string_equal(solving_devices(&solving, 0), "a:3");
    solving_plan(&solving, "jobs: [{name: j, tasks: 2}, {name: k}]");
    assert_string_equal(solving_devices(&solving, 0), "a:0 a:1");
}

static void small_jobs_leave_empty_hosts_and_racks_whole(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 2, 2, 4));
    solving_hold(&solving, "n9", 0x3f, 1);
    solving_plan(&solving, "jobs: [{name: j, tasks: 2}]");
    assert_string_equal(solving_devices(&solving, 0), "n9:6 n9:7");
    solving_plan(&solving, "jobs: [{name: j, tasks: 4}]");
    assert_string_equal(solving_devices(&solving, 0), "n8:0 n8:1 n8:2 n8:3");
    solving_plan(&solving, "jobs: [{name: j, tasks: 18}]");
    assert_contains(solving_devices(&solving, 0), "n9:6 n9:7");
    solving_plan(&solving, "jobs: [{name: j, tasks: 32}]");
    assert_contains(solving_devices(&solving, 0), "n12:0");
}

static void ranks_follow_host_order_when_nothing_else_decides(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 2, 4, 8));
    const struct plan *plan = solving_plan(&solving, "jobs: [{name: j, tasks: 300}]");
    for (uint32_t rank = 0; rank < 300; rank++)
        assert_int_equal(plan->jobs[0].devices[rank].host * 8 + plan->jobs[0].devices[rank].logical,
                         rank);
}

static void jobs_meet_a_racks_hosts_in_the_requests_order(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 1, 8));
    const struct plan *plan = solving_plan(
        &solving, "jobs: [{name: small, tasks: 8}, {name: large, tasks: 24, within: rack}]");
    assert_int_equal(plan->jobs[0].devices[0].host, 0);
    assert_int_equal(plan->jobs[1].devices[0].host, 1);
}

static void a_new_rule_gathers_a_group_where_some_of_it_can_stay(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 1, 5));
    solving_hold(&solving, "n2", 0xf8, 1);
    solving_hold(&solving, "n3", 0xf7, 1);
    solving_hold(&solving, "n4", 0xff, 1);
    solving_plan(&solving, "jobs: [{name: j, mesh: {shape: [5, 4]}}]");
    solving_replace(&solving);
    solving.usage = usage_new(solving.error->arena, solving.cluster);
    solving_hold(&solving, "n2", 0xf8, 1);
    solving_plan(&solving, "jobs: [{name: j, mesh: {shape: [5, 4], within: {d1: host}}}]");
    assert_int_equal(solving_moves(&solving), 3);
}

static void the_heaviest_axis_gets_nvlink_wherever_it_is(void **state)
{
    const char *racks = solving_racks(*state, 1, 1, 4);
    assert_int_equal(cost_on(*state, racks,
                             "jobs: [{name: j, mesh: {shape: [8, 4], traffic: {d0: 100, d1: 1}}}]"),
                     32 * 100 + 32 * 16);
    assert_int_equal(
        cost_on(*state, racks, "jobs: [{name: j, mesh: {shape: [8, 4], within: {d0: host}}}]"),
        32 + 32 * 10 * 16);
}

static void equal_axes_are_tiled(void **state)
{
    // 16 racks as 4 x 4 tiles of hosts cut a quarter of the 512 host edges, where rows would cut
    // half.
    uint64_t cost = cost_on(*state, solving_racks(*state, 1, 16, 16),
                            "jobs: [{name: j, mesh: {shape: [16, 16, 8], within: {d2: host}, "
                            "traffic: {d0: 1, d1: 1, d2: 1}}}]");
    assert_int_equal(cost, 2048 + 8 * (384 * 16 + 128 * 32));
}

static void racks_take_whole_rings(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 4, 11));
    const struct plan *plan =
        solving_plan(&solving, "jobs: [{name: j, mesh: {shape: [4, 8, 8], axes: [pp, dp, tp]}}]");
    struct plan_hops hops = cost_hops(solving.error->arena, plan);
    assert_int_equal(hops.items[1].hops[TIER_SWITCH], 256);
    assert_int_equal(hops.items[2].hops[TIER_NVLINK], 256);
}

static void a_ring_takes_one_more_rack_before_another_pod(void **state)
{
    // The two large racks would need one rack fewer, but a second pod.
    const char *cluster =
        "levels: [pod, rack]\ndefaults: {gpus: {count: 1}}\nhosts:\n"
        "- {names: 'a[0-11]', at: {pod: a, rack: 0}}\n- {names: 'b[0-5]', at: {pod: a, rack: 1}}\n"
        "- {names: 'c[0-5]', at: {pod: a, rack: 2}}\n- {names: 'd[0-11]', at: {pod: b, rack: 0}}";
    assert_int_equal(cost_on(*state, cluster, "jobs: [{name: j, tasks: 24}]"), 21 * 16 + 3 * 32);
}

static void several_rules_hold_at_once_with_no_room_to_spare(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 2, 3, 5));
    solving_hold(&solving, "n[0-29]", 0x81, 1);
    const struct plan *plan =
        solving_plan(&solving, "jobs: [{name: j, mesh: {shape: [3, 2, 10, 3], axes: [a, b, c, d], "
                               "within: {d: nvlink, c: rack, a: pod}}}]");
    struct plan_hops hops = cost_hops(solving.error->arena, plan);
    assert_int_equal(hops.items[0].hops[TIER_SWITCH + 2], 0);
    assert_int_equal(hops.items[2].hops[TIER_SWITCH + 1] + hops.items[2].hops[TIER_SWITCH + 2], 0);
    assert_int_equal(hops.items[3].hops[TIER_NVLINK], 180);
}

static void nvlink_spans_a_fabric_and_not_the_hosts_outside_it(void **state)
{
    const char *cluster = "levels: [rack]\nnvlink_level: rack\nhosts:\n"
                          "- {names: 'p[0-19]', at: {rack: a}, gpus: {count: 4}}\n"
                          "- {names: 'f[0-17]', at: {rack: a}, gpus: {count: 4, nvlink: all}}\n"
                          "- {names: 'g[0-17]', at: {rack: b}, gpus: {count: 4, nvlink: all}}";
    assert_int_equal(
        cost_on(*state, cluster, "jobs: [{name: j, replicas: 2, tasks: 70, within: nvlink}]"), 140);
    assert_int_equal(cost_on(*state, cluster, "jobs: [{name: j, tasks: 64}]"), 64);
}

static void one_pin_costs_a_large_job_nothing(void **state)
{
    const char *racks = solving_racks(*state, 2, 8, 16);
    const char *job =
        "jobs: [{name: j, mesh: {shape: [4, 16, 8], within: {d1: rack, d2: host}}}]\n";
    struct solving solving = solving_new(*state, racks);
    const struct plan *plan = solving_plan(
        &solving, text_format(solving.error->arena,
                              "%srules: [{match: '/task:0', device: 'gpu:3', hosts: n200}]", job));
    assert_memory_equal(solving_devices(&solving, 0), "n200:3 ", 7);
    assert_int_equal(plan->cost, cost_on(*state, racks, job));
    assert_int_equal(cost_on(*state, racks,
                             "jobs: [{name: j, mesh: {shape: [4, 8, 8]}}]\nrules: [{match: "
                             "'/task:77', hosts: n99}]"),
                     cost_on(*state, racks, "jobs: [{name: j, mesh: {shape: [4, 8, 8]}}]"));
}

static void jobs_that_greed_would_strand_still_fit(void **state)
{
    // Largest first gives 5 + 4 and then cannot place the last 2.
    const char *request =
        "jobs: [{name: a, tasks: 5, within: host}, {name: b, tasks: 4, within: host}, {name: c, "
        "replicas: 3, tasks: 3, within: host}, {name: d, tasks: 2, within: host}]";
    assert_int_equal(
        cost_on(*state, "hosts: [{names: 'n[0-1]', gpus: {count: 10, nvlink: all}}]", request), 19);
}

static void thousands_of_replicas_fill_the_cluster_exactly(void **state)
{
    const char *racks = solving_racks(*state, 2, 16, 32);
    assert_int_equal(cost_on(*state, racks,
                             "jobs: [{name: a, replicas: 256, tasks: 16}, {name: b, replicas: 512, "
                             "tasks: 4}, {name: c, replicas: 8192, share: 0.25}]"),
                     256 * (14 + 32) + 512 * 4);
    assert_int_equal(cost_on(*state, racks,
                             "jobs: [{name: a, replicas: 1024, tasks: 5, spread: host}, {name: b, "
                             "replicas: 1024, tasks: 3, near: {job: a, within: host}}]"),
                     8192);
}

static void all_to_all_is_costed_by_pairs(void **state)
{
    // 3 hosts of 28 pairs at 1, one pair of hosts at 16 and two at 32: 2 x 7 x 5,204 / 23.
    assert_int_equal(
        cost_on(*state, solving_racks(*state, 1, 2, 2),
                "jobs: [{name: j, mesh: {shape: [24], all_to_all: [d0], traffic: {d0: 7}}}]"),
        3167);
}

static const char large_job[] =
    "jobs: [{name: j, mesh: {shape: [8, 32, 8], axes: [pp, dp, tp], within: {tp: nvlink}}}]";

static void drain_host_of(struct solving *solving, uint32_t rank)
{
    usage_block(solving->usage,
                (struct device){solving->plan.jobs[0].devices[rank].host, NO_GPU, 0},
                BLOCK_DRAINED);
}

static void repair_moves_only_the_ranks_that_were_lost(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 2, 8, 17));
    uint64_t cost = solving_plan(&solving, large_job)->cost;
    solving_replace(&solving);
    drain_host_of(&solving, 100);
    assert_int_equal(solving_plan(&solving, large_job)->cost, cost); // its rack has a spare
    assert_int_equal(solving_moves(&solving), 8);
    for (uint32_t rank = 500; rank < 900; rank += 100)
        drain_host_of(&solving, rank);
    solving_plan(&solving, large_job);
    assert_int_equal(solving_moves(&solving), 40);
}

static void a_rule_moves_just_its_own_group(void **state)
{
    const char *job = "jobs: [{name: j, mesh: {shape: [3, 4, 8], within: {d1: rack, d2: host}}}]";
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 4, 4));
    solving_plan(&solving, job);
    solving_replace(&solving);
    usage_block(solving.usage, solving.plan.jobs[0].devices[40], BLOCK_DRAINED);
    solving_plan(&solving, job);
    assert_int_equal(solving_moves(&solving), 32);
}

static void a_group_that_cannot_move_displaces_the_least(void **state)
{
    const char *pinned = "jobs: [{name: j, mesh: {shape: [3, 4, 8], within: {d1: rack, d2: "
                         "host}}}, {name: ps, device: cpu}]\n"
                         "rules: [{match: '/job:j/task:0', hosts: n0}]";
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 2, 8));
    solving_plan(&solving, pinned);
    solving_replace(&solving);
    drain_host_of(&solving, 8);
    solving_plan(&solving, pinned);
    assert_int_equal(solving_moves(&solving), 8 + 32);

    const char *mixed = "jobs: [{name: j, tasks: 56, within: rack}, {name: k, tasks: 8, hosts: "
                        "'n[7,15]', within: host}]";
    solving = solving_new(*state, solving_racks(*state, 1, 2, 8));
    solving_hold(&solving, "n[8-15]", 0xff, 1);
    solving_plan(&solving, mixed);
    solving_replace(&solving);
    solving.usage = usage_new(solving.error->arena, solving.cluster);
    drain_host_of(&solving, 0);
    solving_plan(&solving, mixed);
    assert_int_equal(solving_moves(&solving), 8 + 8);
}

static void a_new_pin_moves_only_the_ranks_in_its_way(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 2, 8));
    solving_plan(&solving, "jobs: [{name: j, tasks: 100}]");
    solving_replace(&solving);
    solving_plan(&solving, "jobs: [{name: j, tasks: 100}, {name: k, hosts: n3, device: 'gpu:5'}]");
    assert_int_equal(solving_moves(&solving), 1);
    solving_plan(
        &solving,
        "jobs: [{name: j, tasks: 100}]\nrules: [{match: '/task:0', hosts: n3, device: 'gpu:5'}]");
    assert_int_equal(solving_moves(&solving), 2);
}

static void the_group_with_least_to_lose_makes_room(void **state)
{
    // Rack 0 has the first group and 2 hosts of the second, whose other 2 are in rack 1.
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 3, 6));
    const struct plan *plan = solving_plan(&solving, "jobs: [{name: j, tasks: 64}]");
    assert_int_equal(plan->jobs[0].devices[63].host, 7);
    solving_replace(&solving);
    drain_host_of(&solving, 0);
    solving_plan(&solving, "jobs: [{name: j, mesh: {shape: [2, 32], within: {d1: rack}}}]");
    assert_int_equal(solving_moves(&solving), 8 + 16);
}

static void a_replica_that_must_move_whole_is_tiled_afresh(void **state)
{
    const char *job = "jobs: [{name: j, within: pod, mesh: {shape: [8, 4, 8], traffic: {d0: 100, "
                      "d1: 1, d2: 10}}}]";
    struct solving solving = solving_new(*state, solving_racks(*state, 2, 4, 8));
    uint64_t cost = solving_plan(&solving, job)->cost;
    solving_replace(&solving);
    drain_host_of(&solving, 0);
    assert_int_equal(solving_plan(&solving, job)->cost, cost);
    assert_int_equal(solving_moves(&solving), 256);
}

static void resizing_keeps_the_ranks_that_remain(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 2, 8, 24));
    solving_plan(&solving, large_job);
    solving_replace(&solving);
    solving_plan(
        &solving,
        "jobs: [{name: j, mesh: {shape: [9, 34, 8], within: {d2: nvlink}}}, {name: k, tasks: 8}]");
    assert_int_equal(solving_moves(&solving), 0);
    solving_plan(&solving, "jobs: [{name: j, mesh: {shape: [3, 32, 8], within: {d2: nvlink}}}]");
    assert_int_equal(solving_moves(&solving), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(one_gpu_leaves_nvlink_pairs_whole),
        READING_TEST(small_jobs_leave_empty_hosts_and_racks_whole),
        READING_TEST(ranks_follow_host_order_when_nothing_else_decides),
        READING_TEST(jobs_meet_a_racks_hosts_in_the_requests_order),
        READING_TEST(a_new_rule_gathers_a_group_where_some_of_it_can_stay),
        READING_TEST(the_heaviest_axis_gets_nvlink_wherever_it_is),
        READING_TEST(equal_axes_are_tiled),
        READING_TEST(racks_take_whole_rings),
        READING_TEST(a_ring_takes_one_more_rack_before_another_pod),
        READING_TEST(several_rules_hold_at_once_with_no_room_to_spare),
        READING_TEST(nvlink_spans_a_fabric_and_not_the_hosts_outside_it),
        READING_TEST(one_pin_costs_a_large_job_nothing),
        READING_TEST(jobs_that_greed_would_strand_still_fit),
        READING_TEST(thousands_of_replicas_fill_the_cluster_exactly),
        READING_TEST(all_to_all_is_costed_by_pairs),
        READING_TEST(repair_moves_only_the_ranks_that_were_lost),
        READING_TEST(a_rule_moves_just_its_own_group),
        READING_TEST(a_group_that_cannot_move_displaces_the_least),
        READING_TEST(a_new_pin_moves_only_the_ranks_in_its_way),
        READING_TEST(the_group_with_least_to_lose_makes_room),
        READING_TEST(a_replica_that_must_move_whole_is_tiled_afresh),
        READING_TEST(resizing_keeps_the_ranks_that_remain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

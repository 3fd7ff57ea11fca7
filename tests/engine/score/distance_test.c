// The tier and distance of each kind of hop.
#include "engine/score/distance.h"
#include "tests/support/solving.h"

static void each_hop_has_the_tier_of_its_link_or_switch(void **state)
{
    struct solving solving =
        solving_new(*state, "levels: [hall, pod, rack]\nnvlink_level: rack\n"
                            "defaults: {gpus: {count: 2, nvlink: all}}\nhosts:\n"
                            "- {names: 'f[0-1]', at: {hall: a, pod: a, rack: a}}\n"
                            "- {names: p, at: {hall: a, pod: a, rack: a}, gpus: {count: 3, links: "
                            "[X NV4 NV2, NV4 X PHB, NV2 PHB X]}}\n"
                            "- {names: q, at: {hall: a, pod: a, rack: b}}\n"
                            "- {names: r, at: {hall: a, pod: b, rack: a}}\n"
                            "- {names: s, at: {hall: b, pod: a, rack: a}}");
    static const struct {
        struct device a, b;
        struct hop hop;
    } cases[] = {
        {{2, 0, 0}, {2, 0, 0}, {TIER_HOST, 0}},
        {{2, NO_GPU, 0}, {2, NO_GPU, 0}, {TIER_HOST, 0}},
        {{2, 0, 0}, {2, 1, 1}, {TIER_NVLINK, 1}},
        {{2, 0, 0}, {2, 2, 2}, {TIER_NVLINK, 2}},
        {{2, 1, 1}, {2, 2, 2}, {TIER_HOST, 6}},
        {{2, 0, 0}, {2, NO_GPU, 0}, {TIER_HOST, 8}},
        {{0, 0, 0}, {1, 1, 1}, {TIER_NVLINK, 1}},
        {{0, 0, 0}, {1, NO_GPU, 0}, {TIER_SWITCH, 16}},
        {{0, 0, 0}, {2, 0, 0}, {TIER_SWITCH, 16}},
        {{0, 0, 0}, {3, 0, 0}, {TIER_SWITCH + 1, 32}},
        {{0, 0, 0}, {4, 0, 0}, {TIER_SWITCH + 2, 64}},
        {{0, 0, 0}, {5, 0, 0}, {TIER_SWITCH + 3, 128}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct hop hop = hop_between(solving.cluster, cases[i].a, cases[i].b);
        assert_int_equal(hop.tier, cases[i].hop.tier);
        assert_int_equal(hop.distance, cases[i].hop.distance);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {READING_TEST(each_hop_has_the_tier_of_its_link_or_switch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// What soft placement gives up, and what a refusal says.
#include "tests/support/solving.h"

static const char box[] = "hosts: [{names: a, cpus: 8, gpus: {count: 4, model: A100, memory: "
                          "40GiB, nvlink: [[0, 1], [2, 3]]}}]";

// Each as "job rule: asked -> got (why)".
static const char *relaxed_by(struct solving *solving, const char *request)
{
    struct text text = {.arena = solving->error->arena};
    const struct plan *plan = solving_plan(solving, request);
    LIST_EACH (entry, &plan->relaxed)
        text_add_format(&text, "%s %s: %s -> %s (%s)\n", entry->job, entry->rule, entry->asked,
                        entry->got, entry->why);
    return text_string(&text);
}

static void nothing_is_given_up_that_can_be_kept(void **state)
{
    struct solving solving = solving_new(*state, box);
    assert_string_equal(relaxed_by(&solving, "soft_placement: true\njobs: [{name: j, tasks: 2, "
                                             "within: nvlink}, {name: k, device: 'gpu:0'}]"),
                        "");
}

static void only_the_pins_that_must_go_do(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 2, 20));
    const char *said = relaxed_by(
        &solving, "soft_placement: [device]\njobs: [{name: j, tasks: 41, device: 'gpu:2'}]");
    assert_contains(said, "j device: /device:GPU:2 -> /device:GPU:");
    assert_contains(said, "for /job:j/replica:0/task:40)");
    assert_contains(
        relaxed_by(&solving, "soft_placement: [device]\njobs: [{name: j, device: 'gpu:9'}]"),
        "absent or taken");
}

static void a_pin_goes_before_a_rule_and_a_light_axis_before_a_heavy_one(void **state)
{
    struct solving solving = solving_new(*state, box);
    relaxed_by(&solving,
               "soft_placement: true\njobs: [{name: j, tasks: 2, within: nvlink}]\n"
               "rules: [{match: '/task:0', device: 'gpu:0'}, {match: '/task:1', device: 'gpu:2'}]");
    assert_int_equal(solving.plan.relaxed.count, 1);
    assert_string_equal(solving_devices(&solving, 0), "a:0 a:1");
    assert_contains(relaxed_by(&solving,
                               "soft_placement: true\njobs: [{name: j, mesh: {shape: [2, 2], "
                               "traffic: {d0: 9, d1: 2}, within: {d0: nvlink, d1: nvlink}}}]"),
                    "j within: within: {d1: nvlink} -> within one host");
    assert_int_equal(solving.plan.relaxed.count, 1);
}

static void replicas_stay_as_spread_as_they_can(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 4, 4));
    assert_contains(
        relaxed_by(
            &solving,
            "soft_placement: [spread]\njobs: [{name: j, replicas: 7, tasks: 2, spread: rack}]"),
        "spread: rack -> up to 2 replicas in one rack");
    solving_plan(&solving,
                 "soft_placement: [spread]\njobs: [{name: j, replicas: 5, spread: rack}]");
    uint32_t racks = 0;
    for (int replica = 0; replica < 5; replica++)
        racks |= 1U << solving.plan.jobs[0].devices[replica].host / 4;
    assert_int_equal(racks, 0xf);
}

static void near_and_the_requests_within_are_listed(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 2, 2));
    const char *said = relaxed_by(
        &solving,
        "soft_placement: [within]\nwithin: rack\n"
        "jobs: [{name: j, tasks: 16, within: rack}, {name: k, near: {job: j, within: rack}}]");
    assert_contains(said, "k within: near: {job: j, within: rack} -> within one pod");
    assert_contains(said, "j within: within: rack -> within one pod");
    assert_int_equal(solving.plan.relaxed.count, 2);
}

static void soft_placement_has_its_limits(void **state)
{
    struct solving solving = solving_new(*state, box);
    solving_refusal(&solving,
                    "soft_placement: [device, spread]\njobs: [{name: j, tasks: 3, within: nvlink}]",
                    STATUS_NO_PLAN);
    assert_contains(solving_refusal(&solving,
                                    "soft_placement: true\njobs: [{name: j, model: H100}]",
                                    STATUS_NO_PLAN),
                    "models: A100");
    assert_contains(solving_refusal(&solving,
                                    "soft_placement: true\njobs: [{name: j, memory: 41GiB}]",
                                    STATUS_NO_PLAN),
                    "memory: 40GiB fits");
    solving_hold(&solving, "a", 0xf, 3);
    assert_contains(
        solving_refusal(&solving, "soft_placement: true\njobs: [{name: j}]", STATUS_NO_PLAN),
        "placement 3 holds 4 more");
}

static void a_refusal_gives_the_rule_the_holder_and_a_change(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 2, 8));
    solving_hold(&solving, "n[3,9]", 1, 12);
    const char *job =
        "jobs: [{name: j, mesh: {shape: [16, 8], axes: [dp, tp], within: {tp: host}}}]";
    const char *said = solving_refusal(&solving, job, STATUS_NO_PLAN);
    assert_contains(said, "needs 16 groups of 8 GPUs within one host, 14 are free; placement 12 "
                          "holds 2 more; help: dp: 14 fits");
    usage_block(solving.usage, (struct device){0, NO_GPU, 0}, BLOCK_DRAINED);
    assert_contains(solving_refusal(&solving, job, STATUS_NO_PLAN), "drained devices have 1 more");
}

static void each_kind_of_shortage_has_its_numbers(void **state)
{
    static const struct refusal refusals[] = {
        {"jobs: [{name: j, tasks: 5}]", "needs 5 GPUs, 4 are free; nothing that is held would add "
                                        "to that, so waiting will not help; help: tasks: 4 fits"},
        {"jobs: [{name: j, memory: 30GiB}, {name: k, colocate_with: j, memory: 20GiB}]",
         "(50GiB each with the jobs colocated on it)"},
        {"jobs: [{name: j, tasks: 3}, {name: k, tasks: 2}]",
         "the request needs 5 GPUs, 4 are free"},
        {"jobs: [{name: j, tasks: 3, within: nvlink}]",
         "1 group of 3 GPUs within one NVLink domain, none is free"},
        {"jobs: [{name: j, replicas: 2, spread: host}]", "needs 2 hosts with room"},
        {"jobs: [{name: j, tasks: 3, cpus: 3}]", "(3 CPUs a task), 2 are free"},
        {"jobs: [{name: j, cpus: 5}, {name: k, cpus: 5}]", "needs 10 CPUs, 8 are free"},
        {"jobs: [{name: j, tasks: 2, device: 'gpu:1'}]", "(pinned to GPU:1), 1 is free"},
        {"jobs: [{name: j, device: 'gpu:1'}, {name: k, device: 'gpu:1'}]",
         "no plan on the free devices keeps `/device:GPU:1` in job \"k\""},
        {"jobs: [{name: j, tasks: 2}, {name: k, near: {job: j, within: nvlink}}]",
         "need 3 GPUs within one NVLink domain"},
    };
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 1, 4));
    assert_contains(solving_refusal(&solving,
                                    "jobs: [{name: j, replicas: 3, tasks: 5, within: host}, {name: "
                                    "k, replicas: 2, tasks: 6, within: host}]",
                                    STATUS_NO_PLAN),
                    "take the room of 5 groups of 5 GPUs within one host, 4 are free");
    assert_contains(
        solving_refusal(
            &solving,
            "jobs: [{name: j, replicas: 3, tasks: 5, within: host}, {name: k, replicas: 1, tasks: "
            "4, within: host}, {name: l, replicas: 2, tasks: 4, within: host}]",
            STATUS_NO_PLAN),
        "take the room of 9 groups of 4 GPUs");
    solving_hold(&solving, "n3", 0xf, 1);
    assert_contains(solving_refusal(&solving,
                                    "jobs: [{name: j, replicas: 4, tasks: 3}, {name: k, replicas: "
                                    "4, tasks: 2, near: {job: j, within: nvlink}}]",
                                    STATUS_NO_PLAN),
                    "need 4 groups of 5 GPUs within one NVLink domain, 3 are free");
    assert_contains(solving_refusal(&solving,
                                    "jobs: [{name: j, mesh: {shape: [2, 8], within: {d1: "
                                    "host}}}]\nrules: [{match: '/task:0', hosts: n3}]",
                                    STATUS_NO_PLAN),
                    "task:0 needs 1 group of 8 GPUs within one host (on n3), none is free; "
                    "placement 1 holds 1 more");
    solving = solving_new(*state, box);
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_contains(solving_refusal(&solving, refusals[i].input, STATUS_NO_PLAN),
                        refusals[i].said);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(nothing_is_given_up_that_can_be_kept),
        READING_TEST(only_the_pins_that_must_go_do),
        READING_TEST(a_pin_goes_before_a_rule_and_a_light_axis_before_a_heavy_one),
        READING_TEST(replicas_stay_as_spread_as_they_can),
        READING_TEST(near_and_the_requests_within_are_listed),
        READING_TEST(soft_placement_has_its_limits),
        READING_TEST(a_refusal_gives_the_rule_the_holder_and_a_change),
        READING_TEST(each_kind_of_shortage_has_its_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

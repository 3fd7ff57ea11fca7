// Merging a request's rules, and setting it against a cluster.
#include "tests/support/solving.h"

static const char cluster[] =
    "levels: [rack]\ndefaults: {at: {rack: r}}\nhosts:\n"
    "- {names: 'g[1-2]', gpus: {count: 4, memory: 40GiB}, labels: {team: x}}\n"
    "- {names: localhost, gpus: {count: 2}}\n"
    "- {names: c, gpus: {count: 0}}";

static void contradictions_show_both_lines(void **state)
{
    static const struct refusal refusals[] = {
        {"jobs:\n- {name: j, device: 'gpu:0'}\nrules:\n- {match: '/job:j', device: 'gpu:1'}",
         "4:29: incompatible ids"},
        {"jobs:\n- {name: j, device: gpu}\nrules:\n- {match: '/task:0', device: cpu}",
         "2:21: the other device"},
        {"jobs: [{name: j, device: '/job:k'}]", "incompatible jobs"},
        {"soft_placement: true\njobs: [{name: j, replicas: 2, device: '/replica:0'}]",
         "incompatible replicas"},
        {"jobs: [{name: j, tasks: 2}]\nrules: [{match: '/task:1', device: '/task:0'}]",
         "incompatible tasks"},
        {"jobs: [{name: j, device: cpu, memory: 1GiB}]", "incompatible types"},
        {"jobs: [{name: j}, {name: k, colocate_with: j, device: cpu}]", "incompatible types"},
        {"jobs: [{name: j, hosts: g1}]\nrules: [{match: '/job:j', hosts: g2}]",
         "no host is in every"},
        {"jobs: [{name: j, hosts: g3}]", "has no host \"g3\""},
        {"jobs: [{name: j, tasks: 2}]\nrules: [{match: '/job:j/task:2', hosts: g1}]",
         "tasks 0 to 1"},
        {"jobs: [{name: worker}]\nrules: [{match: '/job:wroker', hosts: g1}]",
         "did you mean /job:worker"},
        {"jobs: [{name: j, within: racks}]", "did you mean \"rack\""},
        {"gpus: [3]\njobs: [{name: j}]", "the host is here"},
        {"jobs: [{name: j, mesh: {shape: [4096], traffic: {d0: 1000000000000000}}}]", "overflow"},
    };
    struct solving solving = solving_new(*state, cluster);
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_refused(solving_read(&solving, refusals[i].input), *state, refusals[i]);
}

static void rules_narrow_just_the_tasks_they_match(void **state)
{
    struct solving solving = solving_new(*state, cluster);
    solving_plan(&solving, "jobs: [{name: j, tasks: 3, hosts: 'g2,c,localhost'}]\nrules:\n"
                           "- {match: '/task:0', device: cpu, hosts: 'c,g1'}\n"
                           "- {match: '/task:1', device: 'gpu:3'}\n"
                           "- {match: '/job:j/task:2', device: 'gpu:1', hosts: localhost}");
    assert_string_equal(solving_devices(&solving, 0), "c:cpu g2:3 here:1");
    solving_plan(&solving, "gpus: [3]\njobs: [{name: j, tasks: 2, labels: {team: x}}]");
    assert_string_equal(solving_devices(&solving, 0), "g1:3 g2:3");
}

static void what_a_soft_merge_drops_stays_dropped_in_any_order(void **state)
{
    static const char *const devices[] = {"'gpu:1'", "'gpu:2'", "'gpu:1'"};
    struct solving solving = solving_new(*state, cluster);
    for (int first = 0; first < 3; first++) {
        const struct plan *plan = solving_plan(
            &solving,
            text_format(solving.error->arena,
                        "soft_placement: true\njobs: [{name: j, hosts: g1, device: %s}]\n"
                        "rules: [{match: /, device: %s}, {match: '/task:0', device: %s}]",
                        devices[first], devices[(first + 1) % 3], devices[(first + 2) % 3]));
        assert_string_equal(solving_devices(&solving, 0), "g1:0");
        assert_int_equal(plan->relaxed.count, 1);
        assert_contains(plan->relaxed.items[0].why, "incompatible ids");
    }
}

static void the_cpu_is_never_used_silently(void **state)
{
    struct solving solving = solving_new(*state, cluster);
    assert_contains(solving_plan(&solving, "jobs: [{name: j, hosts: c}]")->notices.items[0],
                    "the CPU is used");
    assert_contains(
        solving_refusal(&solving, "jobs: [{name: j, hosts: c, share: 0.5}]", STATUS_NO_PLAN),
        "needs a GPU");
    solving_refusal(&solving, "gpus: none\njobs: [{name: j, device: gpu}]", STATUS_NO_PLAN);
    const struct plan *plan =
        solving_plan(&solving, "soft_placement: true\njobs: [{name: j, hosts: c, tasks: 2, device: "
                               "'gpu:1', memory: 1TiB, within: nvlink}]");
    assert_string_equal(solving_devices(&solving, 0), "c:cpu c:cpu");
    assert_string_equal(plan->relaxed.items[0].got, "/device:CPU:0");
}

static void memory_must_be_stated_and_adds_up(void **state)
{
    struct solving solving = solving_new(*state, cluster);
    assert_contains(solving_refusal(&solving, "jobs: [{name: j, hosts: localhost, memory: 1GiB}]",
                                    STATUS_NO_PLAN),
                    "does not state");
    solving_refusal(&solving,
                    "jobs: [{name: j, memory: 30GiB}, {name: k, colocate_with: j, memory: 11GiB}]",
                    STATUS_NO_PLAN);
    solving_plan(&solving, "jobs: [{name: j, memory: 30GiB}, {name: k, colocate_with: j, memory: "
                           "40GiB, time_shared: true}]");
    solving_refusal(&solving,
                    "jobs: [{name: j, memory: 39GiB, tensors: [{name: w, shape: [1024, 1024, "
                    "1024], dtype: float16}]}]",
                    STATUS_NO_PLAN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(contradictions_show_both_lines),
        READING_TEST(rules_narrow_just_the_tasks_they_match),
        READING_TEST(what_a_soft_merge_drops_stays_dropped_in_any_order),
        READING_TEST(the_cpu_is_never_used_silently),
        READING_TEST(memory_must_be_stated_and_adds_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

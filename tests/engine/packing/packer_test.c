#include <stdio.h>

#include "base/random.h"
#include "config/cluster.h"
#include "engine/packing/packer.h"
#include "engine/score/cost.h"
#include "tests/support/test.h"

struct fixture {
    struct arena arena;
    const struct cluster *cluster;
    struct usage *usage;
    struct packer *packer;
};

static int site_setup(void **state)
{
    static struct fixture fixture;
    *state = &fixture;
    return 0;
}

static int site_teardown(void **state)
{
    arena_free(&((struct fixture *)*state)->arena);
    return 0;
}

static struct fixture *fixture_of(void **state, const char *yaml)
{
    struct fixture *fixture = *state;
    struct source source = {"c.yaml", yaml, strlen(yaml)};
    struct error error = {.arena = &fixture->arena};
    fixture->cluster =
        cluster_read(&fixture->arena, COPY_ARRAY(&fixture->arena, &source, 1), NULL, &error);
    if (!fixture->cluster)
        fail_msg("%s", error.message);
    fixture->usage = usage_new(&fixture->arena, fixture->cluster);
    fixture->packer = packer_new(&fixture->arena, fixture->usage);
    return fixture;
}

static void take(struct fixture *fixture, uint32_t host, int16_t physical, uint32_t share)
{
    usage_take_gpu(fixture->usage, (struct device){host, physical, 0},
                   (struct gpu_amount){share, 0}, 0);
    packer_host_changed(fixture->packer, host);
}

static struct strings model(struct fixture *fixture, const char *name)
{
    struct strings models = {0};
    LIST_ADD(&fixture->arena, &models, name);
    return models;
}

// NULL if no host could ever serve.
static const struct problem *problem_of(struct fixture *fixture, struct demand demand)
{
    demand.tasks = 1;
    return problem_new(&fixture->arena, demand_request(&fixture->arena, "job", &demand),
                       fixture->cluster, &(struct error){.arena = &fixture->arena});
}

static void hold(struct fixture *fixture, const struct plan *plan)
{
    plan_hold(plan, fixture->usage, 0);
    packer_host_changed(fixture->packer, plan->jobs[0].devices[0].host);
}

// Holds the task's place, and spells it as "host:0,1".
static const char *place(struct fixture *fixture, struct demand demand)
{
    const struct problem *problem = problem_of(fixture, demand);
    assert_non_null(problem);
    struct plan plan = plan_new(&fixture->arena, problem->request, fixture->cluster);
    enum packer_answer answer = packer_place_task(fixture->packer, problem, &plan);
    if (answer != PACKER_PLACED)
        return answer == PACKER_FULL ? "full" : "does not apply";
    hold(fixture, &plan);
    struct text text = {.arena = &fixture->arena};
    const struct device *devices = plan.jobs[0].devices;
    text_add_string(&text, fixture->cluster->hosts.items[devices[0].host].name);
    for (uint32_t rank = 0; rank < demand.gpus; rank++)
        text_add_format(&text, "%c%d", rank ? ',' : ':', devices[rank].physical);
    return text_string(&text);
}

#define assert_placed(fixture, where, ...) \
    assert_string_equal(place(fixture, (struct demand){__VA_ARGS__}), where)
#define LEARN(fixture, times, ...) \
    packer_learn((fixture)->packer, &(struct demand){.tasks = 1, __VA_ARGS__}, times)

static void lone_gpus_go_before_pairs(void **state)
{
    for (uint32_t history = 0; history <= 1000; history += 1000) {
        struct fixture *fixture =
            fixture_of(state, "hosts:\n"
                              "- {names: a, gpus: {count: 4, nvlink: [[0, 1], [2, 3]]}}\n"
                              "- {names: b, gpus: {count: 3, nvlink: [[0, 1]]}}");
        LEARN(fixture, history, .gpus = 1);
        take(fixture, 0, 2, WHOLE_GPU);
        assert_placed(fixture, "a:3", .gpus = 1);
        assert_placed(fixture, "b:2", .gpus = 1);
        assert_placed(fixture, "a:0,1", .gpus = 2);
        assert_placed(fixture, "b:0,1", .gpus = 2);
        assert_placed(fixture, "full", .gpus = 1);
    }
}

static void used_hosts_and_racks_go_before_empty_ones(void **state)
{
    for (uint32_t history = 0; history <= 1000; history += 1000) {
        struct fixture *fixture = fixture_of(
            state, "levels: [rack]\n"
                   "defaults: {cpus: 96, gpus: {count: 8, nvlink: all}}\n"
                   "hosts:\n"
                   "- {names: small, at: {rack: r0}, cpus: 48, gpus: {count: 4, nvlink: all}}\n"
                   "- {names: 'h[1-3]', at: {rack: r1}}");
        LEARN(fixture, history, .gpus = 1, .cpus = 8000);
        take(fixture, 2, 0, WHOLE_GPU);
        assert_placed(fixture, "h2:1", .gpus = 1, .cpus = 8000);
        assert_placed(fixture, "h2:2,3,4,5,6,7", .gpus = 6);
        assert_placed(fixture, "h1:0", .gpus = 1, .cpus = 8000);
    }
}

static void shares_take_the_tightest_hole_without_history(void **state)
{
    struct fixture *fixture = fixture_of(state, "hosts: [{names: a, gpus: {count: 4}}]");
    take(fixture, 0, 1, 100);
    take(fixture, 0, 2, 600);
    assert_placed(fixture, "a:2", .gpus = 1, .share = 300);
    assert_placed(fixture, "a:1", .gpus = 1, .share = 300);
    assert_placed(fixture, "a:0", .gpus = 1, .share = 700);
}

static void holes_are_kept_for_the_shares_that_come(void **state)
{
    struct fixture *fixture = fixture_of(state, "hosts: [{names: 'h[0-99]', gpus: {count: 8}}]");
    LEARN(fixture, 500, .gpus = 1, .share = 500);
    LEARN(fixture, 250, .gpus = 1, .share = 400);
    LEARN(fixture, 500, .gpus = 1, .share = 300);
    take(fixture, 0, 0, 500);
    take(fixture, 0, 1, 300);
    assert_placed(fixture, "h0:1", .gpus = 1, .share = 400);
    assert_placed(fixture, "h0:0", .gpus = 1, .share = 500);
}

static void hungry_tasks_go_where_cpus_and_memory_are_spare(void **state)
{
    struct fixture *fixture = fixture_of(state, "defaults: {gpus: {count: 2}}\n"
                                                "hosts:\n"
                                                "- {names: lean, cpus: 16, memory: 64GiB}\n"
                                                "- {names: cpus, cpus: 96, memory: 64GiB}\n"
                                                "- {names: memory, cpus: 16, memory: 1TiB}");
    LEARN(fixture, 100, .gpus = 1, .cpus = 8000, .host_memory = UINT64_C(32) << 30);
    assert_placed(fixture, "memory:0", .gpus = 1, .host_memory = UINT64_C(60) << 30, .cpus = 8000);
    assert_placed(fixture, "cpus:0", .gpus = 1, .cpus = 16000, .host_memory = UINT64_C(32) << 30);
    assert_placed(fixture, "cpus", .cpus = 12000);
}

static void cpu_tasks_keep_off_gpu_hosts(void **state)
{
    struct fixture *fixture = fixture_of(state, "hosts:\n"
                                                "- {names: gpu, cpus: 32, gpus: {count: 4}}\n"
                                                "- {names: cpu, cpus: 64, gpus: {count: 0}}");
    assert_placed(fixture, "cpu", .cpus = 8000);
    assert_placed(fixture, "gpu", .cpus = 0);
}

static void models_that_jobs_insist_on_are_spared(void **state)
{
    const char *yaml = "hosts:\n"
                       "- {names: a, gpus: {count: 4, model: A100, memory: 80GiB}}\n"
                       "- {names: t, gpus: {count: 4, model: T4, memory: 16GiB}}";
    struct fixture *fixture = fixture_of(state, yaml);
    assert_placed(fixture, "a:0", .gpus = 1);
    LEARN(fixture, 5, .gpus = 1, .models = model(fixture, "a100"));
    assert_placed(fixture, "t:0", .gpus = 1);

    fixture = fixture_of(state, yaml);
    LEARN(fixture, 5, .gpus = 1, .memory = UINT64_C(40) << 30);
    assert_placed(fixture, "t:0", .gpus = 1);
}

static void nvlink_outweighs_a_scarce_model_only_where_sets_are_few(void **state)
{
    for (int hosts = 1; hosts <= 100; hosts += 99) {
        char yaml[200];
        snprintf(yaml, sizeof yaml,
                 "hosts:\n"
                 "- {names: 'a[1-%d]', gpus: {count: 8, model: A100, nvlink: all}}\n"
                 "- {names: t, gpus: {count: 4, model: T4}}",
                 hosts);
        struct fixture *fixture = fixture_of(state, yaml);
        LEARN(fixture, 1000, .gpus = 1, .models = model(fixture, "t4"));
        assert_placed(fixture, hosts == 1 ? "t:0" : "a1:0", .gpus = 1);
    }
}

static void places_for_gangs_are_spared(void **state)
{
    for (uint32_t history = 0; history <= 50; history += 50) {
        struct fixture *fixture =
            fixture_of(state, "hosts: [{names: 'h[0-1]', gpus: {count: 6, nvlink: all}}]");
        LEARN(fixture, history, .gpus = 4);
        take(fixture, 0, 0, WHOLE_GPU);
        take(fixture, 0, 1, WHOLE_GPU);
        take(fixture, 1, 0, WHOLE_GPU);
        assert_placed(fixture, history ? "h1:1" : "h0:2", .gpus = 1);
    }
}

static void old_jobs_are_forgotten(void **state)
{
    struct fixture *fixture = fixture_of(
        state,
        "hosts: [{names: a, gpus: {count: 4, model: A}}, {names: b, gpus: {count: 4, model: B}}]");
    LEARN(fixture, 1000000, .gpus = 1, .models = model(fixture, "A"));
    for (uint32_t job = 0; job < 5000; job++)
        LEARN(fixture, 1, .gpus = 1, .cpus = job);
    assert_placed(fixture, "a:0", .gpus = 1);
}

// The least cost of any devices that fit, from `rank` on; UINT64_MAX if none do.
static uint64_t least_cost(struct fixture *fixture, struct plan *plan, uint32_t host, uint32_t rank)
{
    const struct job *job = plan->request->jobs.items;
    struct device *devices = plan->jobs[0].devices;
    if (rank == job->ranks)
        return plan_fits(plan, fixture->usage) ? cost_of_plan(plan) : UINT64_MAX;
    uint64_t least = UINT64_MAX;
    const struct gpu_list *visible = &cluster_kind(fixture->cluster, host)->visible;
    for (uint16_t logical = 0; logical < visible->count; logical++) {
        devices[rank] = (struct device){host, visible->physical[logical], logical};
        bool usable =
            problem_gpu_suits(plan, 0, rank, cluster_gpu(fixture->cluster, devices[rank]));
        for (uint32_t earlier = 0; earlier < rank; earlier++)
            usable &= devices[earlier].logical != logical;
        uint64_t cost = usable ? least_cost(fixture, plan, host, rank + 1) : UINT64_MAX;
        least = MIN(least, cost);
    }
    return least;
}

static struct demand random_demand(struct fixture *fixture, struct random *random)
{
    static const uint32_t shares[] = {WHOLE_GPU, WHOLE_GPU, 1, 250, 333, 500, 810};
    struct demand demand = {
        .gpus = 1 + random_below(random, 3) * random_below(random, 2),
        .share = shares[random_below(random, COUNT_OF(shares))],
        .cpus = random_below(random, 6000),
        .memory = random_below(random, 4) ? 0 : (uint64_t)random_below(random, 30) << 30};
    if (!random_below(random, 4))
        demand.models = model(fixture, random_below(random, 2) ? "A" : "B");
    return demand;
}

static int64_t loss_of(struct fixture *fixture, const struct plan *plan)
{
    uint32_t host = plan->jobs[0].devices[0].host;
    int64_t before = packer_host_worth(fixture->packer, host);
    plan_hold(plan, fixture->usage, 0);
    int64_t after = packer_host_worth(fixture->packer, host);
    plan_release(plan, fixture->usage);
    return before - after;
}

static void check_no_gpu_loses_less(struct fixture *fixture, const struct plan *plan,
                                    struct plan *other)
{
    int64_t loss = loss_of(fixture, plan), rounding = 2;
    for (uint32_t host = 0; host < fixture->cluster->hosts.count; host++) {
        const struct gpu_list *visible = &cluster_kind(fixture->cluster, host)->visible;
        for (uint16_t logical = 0; logical < visible->count; logical++) {
            struct device device = {host, visible->physical[logical], logical};
            other->jobs[0].devices[0] = device;
            if (problem_gpu_suits(other, 0, 0, cluster_gpu(fixture->cluster, device)) &&
                plan_fits(other, fixture->usage))
                assert_true(loss <= loss_of(fixture, other) + rounding);
        }
    }
}

static void check_against_every_choice(struct fixture *fixture, const struct problem *problem,
                                       const struct plan *plan, enum packer_answer answer)
{
    struct plan other = plan_new(&fixture->arena, problem->request, fixture->cluster);
    uint64_t least = UINT64_MAX;
    for (uint32_t host = 0; host < fixture->cluster->hosts.count; host++) {
        uint64_t cost = least_cost(fixture, &other, host, 0);
        least = MIN(least, cost);
    }
    if (answer == PACKER_FULL)
        assert_int_equal(least, UINT64_MAX);
    if (answer != PACKER_PLACED)
        return;
    assert_true(plan_fits(plan, fixture->usage));
    assert_int_equal(cost_of_plan(plan), least);
    if (problem->request->jobs.items[0].ranks == 1)
        check_no_gpu_loses_less(fixture, plan, &other);
    const struct device *devices = plan->jobs[0].devices;
    for (uint32_t rank = 0; rank < problem->request->jobs.items[0].ranks; rank++) {
        assert_true(problem_gpu_suits(plan, 0, rank, cluster_gpu(fixture->cluster, devices[rank])));
        assert_int_equal(cluster_kind(fixture->cluster, devices[rank].host)
                             ->visible.physical[devices[rank].logical],
                         devices[rank].physical);
        assert_true(rank == 0 || devices[rank].logical > devices[rank - 1].logical);
    }
}

static void answers_agree_with_trying_everything(void **state)
{
    struct fixture *fixture = fixture_of(
        state, "levels: [rack]\n"
               "defaults: {cpus: 12, at: {rack: r0}}\n"
               "hosts:\n"
               "- {names: 'all[1-2]', gpus: {count: 4, model: A, memory: 40GiB, nvlink: all}}\n"
               "- {names: pairs, visible: '3,1,0,2', gpus: {count: 5, model: [A, A, B, B, B], "
               "memory: 24GiB, nvlink: [[0, 1], [2, 3]]}}\n"
               "- {names: 'none[1-2]', at: {rack: r1}, gpus: {count: 3, model: B}}\n"
               "- {names: uneven, at: {rack: r1}, gpus: {count: 3, model: B, links: [X PIX SYS, "
               "PIX X SYS, SYS SYS X]}}\n");
    // One in each rack, since a host's worth leaves out the premium on an untouched rack.
    usage_block(fixture->usage, (struct device){0, 1, 0}, BLOCK_DRAINED);
    usage_block(fixture->usage, (struct device){3, 0, 0}, BLOCK_BUSY);
    struct random random = {1};
    struct plan held[24] = {0};
    size_t answers[3] = {0};
    for (int round = 0; round < 1500; round++) {
        struct plan *plan = &held[random_below(&random, COUNT_OF(held))];
        if (plan->request) {
            plan_release(plan, fixture->usage);
            packer_host_changed(fixture->packer, plan->jobs[0].devices[0].host);
            plan->request = NULL;
        }
        struct demand demand = random_demand(fixture, &random);
        const struct problem *problem = problem_of(fixture, demand);
        if (!problem)
            continue;
        *plan = plan_new(&fixture->arena, problem->request, fixture->cluster);
        enum packer_answer answer = packer_place_task(fixture->packer, problem, plan);
        check_against_every_choice(fixture, problem, plan, answer);
        answers[answer]++;
        packer_learn(fixture->packer, &demand, 1);
        if (answer == PACKER_PLACED)
            hold(fixture, plan);
        else
            plan->request = NULL;
    }
    assert_true(answers[PACKER_PLACED] > 500 && answers[PACKER_FULL] > 20 &&
                answers[PACKER_DOES_NOT_APPLY] > 20);
}

static void knowing_a_size_again_changes_no_choice(void **state)
{
    struct text yaml = {.arena = &((struct fixture *)*state)->arena};
    text_add_string(&yaml, "levels: [rack]\nhosts:\n");
    for (int host = 0; host < 60; host++)
        text_add_format(
            &yaml, "- {names: h%d, at: {rack: r%d}, cpus: %d, gpus: {count: %d, nvlink: all}}\n",
            host, host % 7, 8 + host / 2, 2 << host % 3);
    struct fixture *fixture = fixture_of(state, text_string(&yaml));
    struct random random = {1};
    for (int job = 0; job < 150; job++) {
        // Some sizes share their memos.
        uint32_t kind = random_below(&random, 6);
        struct demand demand = {.gpus = 1 << kind % 3, .share = WHOLE_GPU, .cpus = kind * 3000};
        demand.tasks = 1;
        packer_learn(fixture->packer, &demand, 1);
        struct problem numbered = *problem_of(fixture, demand);
        numbered.size = 1 + 16 * kind;
        struct plan first = plan_new(&fixture->arena, numbered.request, fixture->cluster);
        struct plan again = plan_new(&fixture->arena, numbered.request, fixture->cluster);
        struct problem plain = numbered;
        plain.size = 0;
        enum packer_answer answer = packer_place_task(fixture->packer, &numbered, &first);
        assert_int_equal(packer_place_task(fixture->packer, &plain, &again), answer);
        if (answer != PACKER_PLACED)
            continue;
        assert_int_equal(first.jobs[0].devices[0].host, again.jobs[0].devices[0].host);
        hold(fixture, &first);
    }
}

#define SITE_TEST(test) cmocka_unit_test_setup_teardown(test, site_setup, site_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(lone_gpus_go_before_pairs),
        SITE_TEST(used_hosts_and_racks_go_before_empty_ones),
        SITE_TEST(shares_take_the_tightest_hole_without_history),
        SITE_TEST(holes_are_kept_for_the_shares_that_come),
        SITE_TEST(hungry_tasks_go_where_cpus_and_memory_are_spare),
        SITE_TEST(cpu_tasks_keep_off_gpu_hosts),
        SITE_TEST(models_that_jobs_insist_on_are_spared),
        SITE_TEST(nvlink_outweighs_a_scarce_model_only_where_sets_are_few),
        SITE_TEST(places_for_gangs_are_spared),
        SITE_TEST(old_jobs_are_forgotten),
        SITE_TEST(answers_agree_with_trying_everything),
        SITE_TEST(knowing_a_size_again_changes_no_choice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

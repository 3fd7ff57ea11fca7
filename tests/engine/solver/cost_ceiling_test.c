// Ceilings on cost, each just above what the solver reaches on a few seeded clusters. Every case is
// there for one step of the solver, and exceeds its ceiling without that step.
#include "base/random.h"
#include "tests/support/solving.h"

enum { SEEDS = 6, RACKS = 12, RACKS_IN_POD = 4 };

enum cluster_style {
    WHOLE_HOSTS,  // each rack has 2 to 16 free hosts of 8 NVLinked GPUs
    MIXED_LINKS,  // or each rack has one of several kinds of host
    SOME_FABRIC,  // and NVLink joins the hosts of some racks
    PARTLY_TAKEN, // like WHOLE_HOSTS, but about half of the hosts have 1 to 7 GPUs drained
    AFTER_A_LOSS, // and the cost is that of the repair when the first rank's host is drained
};

struct ceiling {
    const char *step;
    enum cluster_style style;
    uint64_t cost; // of all the seeds together
    const char *request;
};

static struct solving seeded_cluster(struct error *error, enum cluster_style style, uint64_t seed)
{
    static const char *const kinds[] = {
        "count: 8, nvlink: all", "count: 4, nvlink: all", "count: 8",
        "count: 8, nvlink: [[0, 2, 4, 6], [1, 3, 5, 7]]", "count: 8, nvlink: [[0, 7], [1, 2]]"};
    struct random random = {seed};
    struct text text = {.arena = error->arena};
    text_add_format(&text, "levels: [pod, rack]\n%shosts:\n",
                    style == SOME_FABRIC ? "nvlink_level: rack\n" : "");
    for (uint32_t rack = 0; rack < RACKS; rack++) {
        uint32_t hosts = 2 + random_below(&random, 15);
        uint32_t kind = style == MIXED_LINKS || style == SOME_FABRIC
                            ? random_below(&random, COUNT_OF(kinds))
                            : 0;
        text_add_format(&text, "- {names: 'r%un[1-%u]', at: {pod: p%u, rack: r%u}, gpus: {%s}}\n",
                        rack, hosts, rack / RACKS_IN_POD, rack, kinds[kind]);
    }
    struct solving solving = solving_new(error, text_string(&text));
    for (uint32_t host = 0; style >= PARTLY_TAKEN && host < solving.cluster->hosts.count; host++)
        for (uint16_t gpu = (uint16_t)(1 + random_below(&random, 14)); gpu < 8; gpu++)
            usage_block(solving.usage, (struct device){host, gpu, gpu}, BLOCK_DRAINED);
    return solving;
}

static uint64_t seeded_cost(struct error *error, const struct ceiling *ceiling, uint64_t seed)
{
    struct solving solving = seeded_cluster(error, ceiling->style, seed);
    const struct plan *plan = solving_plan(&solving, ceiling->request);
    if (ceiling->style != AFTER_A_LOSS)
        return plan->cost;
    usage_block(solving.usage, (struct device){plan->jobs[0].devices[0].host, NO_GPU, 0},
                BLOCK_DRAINED);
    solving_replace(&solving);
    return solving_plan(&solving, ceiling->request)->cost;
}

#define MESH(keys) "jobs: [{name: j, mesh: {" keys "}}]"

static const struct ceiling ceilings[] = {
    {"host-sized tiles", WHOLE_HOSTS, 455000,
     MESH("shape: [8, 4, 8], traffic: {d0: 100, d1: 1, d2: 10}")},
    {"pieces of whole rings", WHOLE_HOSTS, 41900,
     MESH("shape: [12, 5], traffic: {d0: 1, d1: 100}")},
    {"smaller pieces", SOME_FABRIC, 22100, MESH("shape: [13, 6], traffic: {d0: 10, d1: 10}")},
    {"strips", WHOLE_HOSTS, 719000, MESH("shape: [12, 4, 8], traffic: {d0: 10, d1: 1, d2: 100}")},
    {"strips of a second mesh", WHOLE_HOSTS, 157000,
     "jobs: [{name: j, mesh: [{shape: [2, 96], traffic: {d0: 1, d1: 1}}, "
     "{shape: [8, 24], traffic: {d0: 100, d1: 1}}]}]"},
    {"grains", MIXED_LINKS, 8100, MESH("shape: [12, 3], traffic: {d0: 3, d1: 10}")},
    {"the exchange", WHOLE_HOSTS, 659500,
     MESH("shape: [5, 9, 8], traffic: {d0: 1, d1: 10, d2: 100}")},
    {"rack units", WHOLE_HOSTS, 495000, MESH("shape: [8, 6, 8], traffic: {d0: 1, d1: 10, d2: 20}")},
    {"the fewest racks", WHOLE_HOSTS, 492000,
     MESH("shape: [52, 8], traffic: {d0: 10, d1: 10}, within: {d1: host}")},
    {"only the large racks", SOME_FABRIC, 63200, MESH("shape: [23, 6], traffic: {d0: 10, d1: 10}")},
    {"the largest hosts", PARTLY_TAKEN, 33350, MESH("shape: [34, 3], traffic: {d0: 10, d1: 1}")},
    {"the better linked of equal hosts", MIXED_LINKS, 53500,
     MESH("shape: [34, 4], traffic: {d0: 10, d1: 1}")},
    {"annealing", WHOLE_HOSTS, 247000,
     MESH("shape: [3, 3, 5], traffic: {d0: 100, d1: 100, d2: 3}")},
    {"the best linked hosts", SOME_FABRIC, 2970, MESH("shape: [200]")},
    {"the linked part of hosts", MIXED_LINKS, 39700, MESH("shape: [60, 4]")},
    {"the exact choice of GPUs", MIXED_LINKS, 780, MESH("shape: [3, 3], traffic: {d0: 3, d1: 1}")},
    {"drafts, and turning their rings", WHOLE_HOSTS, 336000,
     MESH("shape: [4, 6, 8]") "\nrules: [{match: '/task:77', hosts: r5n1}]"},
    {"swapping a draft's hosts", WHOLE_HOSTS, 165000,
     MESH("shape: [2, 6, 8]") "\nrules: [{match: '/task:0', hosts: r2n1}, {match: '/task:30', "
                              "hosts: r2n2}]"},
    {"swapping a draft's GPUs", WHOLE_HOSTS, 396000,
     MESH("shape: [4, 7, 8]") "\nrules: [{match: '/task:42', device: 'gpu:0'}, "
                              "{match: '/task:139', hosts: r5n1, device: 'gpu:6'}, "
                              "{match: '/task:223', device: 'gpu:1'}]"},
    {"a plain draft", WHOLE_HOSTS, 475000,
     MESH("shape: [8, 4, 8]") "\nrules: [{match: '/task:1', hosts: r6n1}, {match: '/task:84', "
                              "hosts: r5n2}]"},
    {"keeping a lost host's ranks together", AFTER_A_LOSS, 5800, MESH("shape: [4, 8]")},
    {"backtracking beside a draft", WHOLE_HOSTS, 362000,
     MESH("shape: [4, 6, 8], within: {d2: host}") "\nrules: [{match: '/task:0', hosts: r5n1}, "
                                                  "{match: '/task:100', hosts: r5n2}, {match: "
                                                  "'/task:150', hosts: r6n1}]"},
    {"guessing the cost under a switch", MIXED_LINKS, 582,
     "jobs: [{name: a, tasks: 16}, {name: b, tasks: 16}]"},
    {"the hardest job first", SOME_FABRIC, 6970,
     "jobs: [{name: a, replicas: 20, tasks: 16}, {name: b, tasks: 64}]"},
    {"choosing a domain for `near`", SOME_FABRIC, 193,
     "jobs: [{name: a, tasks: 16}, {name: b, tasks: 16, near: {job: a, within: rack}}]"},
    {"comparing such domains", MIXED_LINKS, 125,
     "jobs: [{name: a, tasks: 8}, {name: b, tasks: 8, near: {job: a, within: rack}}]"},
};

static void no_case_exceeds_its_ceiling(void **state)
{
    bool exceeded = false;
    for (const struct ceiling *own = ceilings; own < ceilings + COUNT_OF(ceilings); own++) {
        uint64_t cost = 0;
        for (uint64_t seed = 1; seed <= SEEDS; seed++)
            cost += seeded_cost(*state, own, seed);
        if (cost > own->cost)
            print_error("%s: cost %llu is above %llu\n", own->step, (unsigned long long)cost,
                        (unsigned long long)own->cost);
        exceeded |= cost > own->cost;
    }
    assert_false(exceeded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {READING_TEST(no_case_exceeds_its_ceiling)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

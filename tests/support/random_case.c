#include "tests/support/random_case.h"

#include <stdlib.h>

struct maker {
    struct random random;
    struct text text;
    struct case_limits limits;
    uint32_t hosts, levels;
};

#define SAY(maker, ...) text_add_format(&(maker)->text, __VA_ARGS__)
#define ONE_OF(maker, ...) one_of(maker, (const char *const[]){__VA_ARGS__, NULL})

static uint32_t between(struct maker *maker, uint32_t least, uint32_t most)
{
    return least + random_below(&maker->random, most - least + 1);
}

static bool one_in(struct maker *maker, uint32_t odds)
{
    return between(maker, 1, odds) == 1;
}

static const char *one_of(struct maker *maker, const char *const *choices)
{
    uint32_t count = 1;
    while (choices[count])
        count++;
    return choices[between(maker, 0, count - 1)];
}

static const char *some_domain(struct maker *maker)
{
    static const char *const domains[] = {"nvlink", "host", "rack", "pod"};
    return domains[between(maker, 0, 1 + maker->levels)];
}

static void say_links(struct maker *maker, uint32_t count)
{
    const char *cells[16][16];
    for (uint32_t a = 0; a < count; a++)
        for (uint32_t b = 0; b <= a; b++)
            cells[a][b] = cells[b][a] =
                a == b ? "X" : ONE_OF(maker, "NV1", "NV2", "PIX", "PXB", "PHB", "NODE", "SYS");
    SAY(maker, ", links: [");
    for (uint32_t cell = 0; cell < count * count; cell++)
        SAY(maker, "%s%s",
            cell % count ? " "
            : cell       ? ", "
                         : "",
            cells[cell / count][cell % count]);
    SAY(maker, "]");
}

// A GPU in MIG mode comes first and its instances last. A display card may be anywhere.
static void say_lesser_gpus(struct maker *maker, uint32_t count)
{
    bool has_instances = count > 2 && one_in(maker, 2);
    uint32_t display = has_instances ? count : between(maker, 0, count - 1);
    SAY(maker, "gpus: {count: %u, memory: [", count);
    for (uint32_t i = 0; i < count; i++)
        SAY(maker, "%s, ", i == display ? "4GiB" : "80GiB");
    SAY(maker, "], mig_parent: [");
    for (uint32_t i = 0; i < count; i++)
        SAY(maker, "%s, ", has_instances && i + 2 >= count ? "0" : "null");
    SAY(maker, "], model: [");
    for (uint32_t i = 0; i < count; i++)
        SAY(maker, "%s, ", i == display ? "T400" : "H100");
    SAY(maker, "]}");
}

static void say_gpus(struct maker *maker, uint32_t count)
{
    if (maker->limits.varied && one_in(maker, 4)) {
        say_lesser_gpus(maker, count);
        return;
    }
    SAY(maker, "gpus: {count: %u, memory: %s, model: [", count,
        ONE_OF(maker, "80GiB", "80GiB", "40GiB"));
    bool mixed = one_in(maker, 4);
    for (uint32_t i = 0; i < count; i++)
        SAY(maker, "%s%s", i ? ", " : "", mixed ? ONE_OF(maker, "A100", "H100") : "H100");
    SAY(maker, "]");
    if (maker->limits.varied) {
        SAY(maker, ", numa: [");
        for (uint32_t i = 0; i < count; i++)
            SAY(maker, "%u, ", between(maker, 0, 1));
        SAY(maker, "]");
    }
    uint32_t wiring = between(maker, 0, 5), island = between(maker, 2, 4);
    if (wiring <= 1)
        SAY(maker, ", nvlink: all");
    else if (wiring <= 3)
        say_links(maker, count);
    for (uint32_t i = 0; wiring == 4 && i < count / island * island; i++)
        SAY(maker, "%s%u%s",
            i % island ? ", "
            : i        ? ", ["
                       : ", nvlink: [[",
            i,
            i + 1 == count / island * island ? "]]"
            : (i + 1) % island               ? ""
                                             : "]");
    SAY(maker, "}");
    if (count > 2 && one_in(maker, 5))
        SAY(maker, ", visible: '%u,1,0'", count - 1);
}

static const char *make_cluster(struct maker *maker)
{
    maker->levels = between(maker, 0, 2);
    SAY(maker, "levels: [%s]\n", maker->levels == 2 ? "pod, rack" : maker->levels ? "rack" : "");
    if (maker->levels && one_in(maker, 4))
        SAY(maker, "nvlink_level: %s\n", maker->levels == 2 && one_in(maker, 3) ? "pod" : "rack");
    if (maker->limits.varied && one_in(maker, 2))
        SAY(maker, "rails: true\n");
    SAY(maker, "hosts:\n");
    for (uint32_t left = between(maker, maker->limits.gpus / 2, maker->limits.gpus); left > 0;) {
        uint32_t count = between(maker, 1, MIN(left, maker->limits.gpus_in_host));
        uint32_t copies = between(maker, 1, MIN(left / count, 2 + maker->limits.gpus / 32));
        SAY(maker, "- {names: 'h[%u-%u]', cpus: %u, ", maker->hosts, maker->hosts + copies - 1,
            4 * between(maker, 1, count));
        if (maker->levels)
            SAY(maker, "at: {%srack: r%u}, ",
                maker->levels == 2 ? ONE_OF(maker, "pod: a, ", "pod: b, ") : "",
                between(maker, 0, 1 + maker->limits.gpus / 100));
        say_gpus(maker, count);
        SAY(maker, "}\n");
        maker->hosts += copies;
        left -= count * copies;
    }
    return text_string(&maker->text);
}

static uint32_t some_divisor(struct maker *maker, uint32_t number, uint32_t most)
{
    uint32_t divisor = between(maker, 1, MIN(number, most));
    while (number % divisor)
        divisor--;
    return divisor;
}

static void say_mesh(struct maker *maker, uint32_t ranks)
{
    uint32_t inner = some_divisor(maker, ranks, 8),
             middle = some_divisor(maker, ranks / inner, ranks);
    uint32_t sizes[] = {ranks / inner / middle, middle, inner}, axes = 3;
    if (one_in(maker, 4)) {
        uint32_t step = ranks % 3 ? 3 : 1, shift = between(maker, 0, ranks);
        SAY(maker, "{ids: [");
        for (uint32_t i = 0; i < ranks; i++)
            SAY(maker, "%s%u", i % inner ? ", " : i ? "], [" : "[", (i * step + shift) % ranks);
        SAY(maker, "]]");
        axes = 2;
    } else {
        SAY(maker, "{shape: [%u, %u, %u]", sizes[0], sizes[1], sizes[2]);
    }
    if (one_in(maker, 2)) {
        uint32_t first = between(maker, 0, 40);
        SAY(maker, ", traffic: {d0: %u, d1: %u}", first, between(maker, 1, 40));
    }
    if (one_in(maker, 4))
        SAY(maker, ", all_to_all: [d%u]", between(maker, 0, axes - 1));
    SAY(maker, ", within: {");
    for (uint32_t axis = 0; axis < axes; axis++)
        if (one_in(maker, 6))
            SAY(maker, "d%u: %s, ", axis, some_domain(maker));
    SAY(maker, "}}");
}

static void say_demands(struct maker *maker, uint32_t ranks)
{
    if (one_in(maker, 5))
        SAY(maker, ", share: %s", ONE_OF(maker, "0.5", "0.25", "0.6"));
    if (one_in(maker, 5))
        SAY(maker, ", memory: %s", ONE_OF(maker, "20GiB", "30GiB", "50GiB"));
    if (one_in(maker, 8))
        SAY(maker, ", model: %s", ONE_OF(maker, "H100", "H100", "A100"));
    if (one_in(maker, 6))
        SAY(maker, ", within: %s", some_domain(maker));
    uint32_t meshes = between(maker, 0, 2);
    for (uint32_t i = 0; i < meshes; i++) {
        SAY(maker, "%s", i ? ", " : ", mesh: [");
        say_mesh(maker, i && one_in(maker, 3) ? between(maker, 1, ranks) : ranks);
    }
    SAY(maker, "%s", meshes ? "]" : "");
}

static void say_hosts(struct maker *maker)
{
    uint32_t first = between(maker, 0, maker->hosts - 1);
    SAY(maker, ", hosts: 'h[%u-%u]'", first, between(maker, first, maker->hosts - 1));
}

static const char *make_request(struct maker *maker)
{
    SAY(maker, "jobs:\n");
    uint32_t jobs = 0, last_replicas = 0;
    for (uint32_t left = between(maker, maker->limits.ranks / 2, maker->limits.ranks); left > 0;
         jobs++) {
        uint32_t replicas = one_in(maker, 3) ? between(maker, 1, MIN(left, 3 + left / 16)) : 1;
        uint32_t ranks = one_in(maker, 2) ? left / replicas : between(maker, 1, left / replicas);
        uint32_t per_task = one_in(maker, 4) ? some_divisor(maker, ranks, 4) : 1;
        SAY(maker, "- {name: j%u, replicas: %u, tasks: %u, devices_per_task: %u", jobs, replicas,
            ranks / per_task, per_task);
        bool on_cpu = one_in(maker, 10);
        if (on_cpu)
            SAY(maker, ", device: cpu");
        else
            say_demands(maker, ranks);
        if (one_in(maker, on_cpu ? 2 : 6))
            SAY(maker, ", cpus: %u", between(maker, 1, 5));
        if (one_in(maker, 8))
            SAY(maker, ", max_tasks_per_host: %u", between(maker, 1, 4));
        if (maker->limits.varied && one_in(maker, 4))
            SAY(maker, ", tasks_per_host: %u", some_divisor(maker, ranks / per_task, 8));
        if (one_in(maker, 12))
            say_hosts(maker);
        if (replicas > 1 && one_in(maker, 3))
            SAY(maker, ", spread: %s", some_domain(maker));
        if ((replicas <= last_replicas || (maker->limits.varied && jobs)) && one_in(maker, 3))
            SAY(maker, ", near: {job: j%u, within: %s}", jobs - 1, some_domain(maker));
        SAY(maker, "}\n");
        if (!on_cpu && one_in(maker, 10)) {
            uint32_t covered = between(maker, 1, ranks);
            SAY(maker,
                "- {name: g%u, colocate_with: j%u, replicas: %u, memory: 15GiB, cpus: 1, "
                "time_shared: %s, mesh: ",
                jobs, jobs, replicas, ONE_OF(maker, "true", "false"));
            say_mesh(maker, covered);
            SAY(maker, "}\n");
        }
        last_replicas = replicas;
        left -= replicas * ranks;
    }
    if (one_in(maker, 4)) {
        SAY(maker, "rules:\n- {match: '/job:j%u/replica:0/task:0'", between(maker, 0, jobs - 1));
        if (one_in(maker, 2))
            say_hosts(maker);
        SAY(maker, ", device: '%s'}\n", ONE_OF(maker, "gpu:0", "gpu:1", "gpu"));
    }
    if (one_in(maker, 12))
        SAY(maker, "within: %s\n", some_domain(maker));
    return text_string(&maker->text);
}

static void occupy(struct maker *maker, struct solving *solving)
{
    for (uint32_t host = 0; host < solving->cluster->hosts.count; host++) {
        for (int16_t gpu = 0; gpu < (int16_t)cluster_kind(solving->cluster, host)->gpus->count;
             gpu++) {
            if (!one_in(maker, 7))
                continue;
            uint32_t share = one_in(maker, 2) ? WHOLE_GPU : 400;
            usage_take_gpu(solving->usage, (struct device){host, gpu, 0},
                           (struct gpu_amount){share, 10ULL << 30}, 1 + host);
            SAY(maker, "# %u of h%u:%d is held\n", share, host, gpu);
        }
    }
}

struct random_case random_case_new(struct error *error, uint64_t seed, struct case_limits limits)
{
    struct maker maker = {{seed}, {.arena = error->arena}, limits, 0, 0};
    struct random_case made = {.solving = solving_new(error, make_cluster(&maker))};
    made.solving.explain = false;
    occupy(&maker, &made.solving);
    const char *cluster = text_string(&maker.text);
    maker.text = (struct text){.arena = error->arena};
    made.readable = solving_read(&made.solving, make_request(&maker));
    made.text = text_format(error->arena, "seed %llu\n%s---\n%s", (unsigned long long)seed, cluster,
                            text_string(&maker.text));
    return made;
}

uint64_t random_case_count(uint64_t usual)
{
    const char *effort = getenv("TEST_EFFORT");
    return effort ? usual * strtoull(effort, NULL, 10) : usual;
}

#include "engine/packing/prices.h"

#include <math.h>
#include <string.h>

enum { MAX_GROUPS = 64 };

// What a place for a multi-GPU task adds to each of its GPUs, at most.
static const double multi_gpu_premium = 0.25;

// What each host that is partly used adds to the premium on those that are untouched.
static const double open_host_premium = 1.0 / 4096;

// The jobs seen, summed up. It starts with one job of a whole GPU, so that it is never empty.
struct mix_totals {
    double jobs, gpus;
    struct share_demand shares[WHOLE + 1];
    // The tasks that can use only some types of GPU, with `tasks` counted in GPUs, and the
    // multi-GPU tasks.
    struct task_demands {
        struct task_demand items[MAX_GROUPS];
        uint32_t count;
    } restricted, multi_gpu;
};

// What is free.
struct free_supply {
    double free_shares[WHOLE + 1];
    double whole_of_type[TYPE_BITS];
    double multi_gpu_places[MAX_MULTI_GPU];
    double open_hosts; // in use, but with whole GPUs free
};

bool host_is_untouched(const struct usage *usage, uint32_t host)
{
    const struct host_use *use = &usage->hosts[host];
    if (use->block || use->taken.cpus || use->taken.memory)
        return false;
    for (uint32_t i = 0; use->gpus && i < cluster_kind(usage->cluster, host)->gpus->count; i++)
        if (use->gpus[i].share || use->gpus[i].block)
            return false;
    return true;
}

static uint32_t share_size(const struct demand *demand)
{
    return demand->share ? MAX(MIN(demand->share, WHOLE_GPU) / (WHOLE_GPU / WHOLE), 1) : WHOLE;
}

static double ranks_seen(const struct demand_count *demand_count)
{
    return (double)demand_count->times * MAX(demand_count->demand.tasks, 1) *
           demand_count->demand.gpus;
}

static bool is_near(double a, double b)
{
    return 4 * MAX(a, b) <= 5 * MIN(a, b);
}

static bool is_alike(const struct task_demand *a, const struct task_demand *b)
{
    return a->gpus == b->gpus && a->types == b->types && is_near(a->cpus, b->cpus) &&
           is_near(a->memory, b->memory);
}

// Adds to the group that is like it, or makes one unless there are too many.
static void add_to_group(struct task_demands *groups, struct task_demand addition)
{
    struct task_demand *group = groups->items, *end = group + groups->count;
    while (group < end && !is_alike(group, &addition))
        group++;
    if (group < end) {
        group->tasks += addition.tasks;
        group->cpus += (addition.cpus - group->cpus) * addition.tasks / group->tasks;
        group->memory += (addition.memory - group->memory) * addition.tasks / group->tasks;
    } else if (groups->count < MAX_GROUPS) {
        groups->items[groups->count++] = addition;
    }
}

static void sum_up(struct mix_totals *mix, const struct demand_counts *demand_counts)
{
    *mix = (struct mix_totals){.jobs = 1, .gpus = 1};
    LIST_EACH (seen, demand_counts) {
        const struct demand *demand = &seen->demand;
        uint32_t size = share_size(demand);
        double ranks = ranks_seen(seen), tasks = ranks / demand->gpus, gpus = ranks * size / WHOLE;
        double cpus = (double)demand->cpus, memory = (double)demand->host_memory;
        mix->jobs += seen->times;
        mix->gpus += gpus;
        mix->shares[size].ranks += ranks;
        mix->shares[size].cpus += tasks * cpus;
        mix->shares[size].memory += tasks * memory;
        if (seen->types != ALL_TYPES)
            add_to_group(&mix->restricted,
                         (struct task_demand){.types = seen->types, .tasks = gpus});
        if (demand->gpus > 1 && size == WHOLE)
            add_to_group(&mix->multi_gpu,
                         (struct task_demand){demand->gpus, seen->types, tasks, cpus, memory, 0});
    }
    for (struct share_demand *share = mix->shares; share <= &mix->shares[WHOLE]; share++) {
        share->cpus /= MAX(share->ranks, 1);
        share->memory /= MAX(share->ranks, 1);
    }
    mix->shares[WHOLE].ranks++;
}

static void choose_multi_gpu(struct prices *prices, struct task_demands *multi_gpu)
{
    for (prices->multi_gpu_count = 0;
         prices->multi_gpu_count < MAX_MULTI_GPU && multi_gpu->count;) {
        struct task_demand *most = multi_gpu->items;
        for (struct task_demand *multi = most; multi < multi_gpu->items + multi_gpu->count; multi++)
            if (multi->tasks * multi->gpus > most->tasks * most->gpus)
                most = multi;
        uint32_t at = prices->multi_gpu_count++;
        for (; at > 0 && prices->multi_gpu[at - 1].gpus > most->gpus; at--)
            prices->multi_gpu[at] = prices->multi_gpu[at - 1];
        prices->multi_gpu[at] = *most;
        *most = multi_gpu->items[--multi_gpu->count];
    }
}

// Counts `times` hosts that are like this one, and returns how many whole GPUs it has.
static uint32_t count_host(struct free_supply *supply, const struct prices *prices,
                           const struct host_config *config, const struct usage *usage,
                           uint32_t host, double times)
{
    uint32_t whole = 0;
    for (uint32_t i = 0; i < config->visible.count; i++) {
        uint32_t physical = config->visible.physical[i];
        uint32_t size =
            free_share_of(usage_gpu(usage, host, physical), config->gpus->gpus[physical].memory);
        supply->free_shares[size] += times;
        if (size == WHOLE) {
            supply->whole_of_type[config->type[physical]] += times;
            whole++;
        }
    }
    struct host_resources spare = resources_left(config, usage->hosts[host].taken);
    for (uint32_t g = 0; g < prices->multi_gpu_count && prices->multi_gpu[g].gpus <= whole; g++)
        supply->multi_gpu_places[g] +=
            times * multi_gpu_places(&prices->multi_gpu[g], config, whole, spare);
    return whole;
}

// It starts with one whole GPU, so that it is never empty.
static void count_supply(struct free_supply *supply, const struct prices *prices,
                         const struct catalog *catalog, const struct usage *usage)
{
    *supply = (struct free_supply){.free_shares[WHOLE] = 1};
    LIST_EACH (config, &catalog->configs) {
        uint32_t untouched = 0, example = 0;
        LIST_EACH (host, &config->hosts) {
            if (host_is_untouched(usage, *host)) {
                untouched++;
                example = *host;
            } else {
                supply->open_hosts += count_host(supply, prices, config, usage, *host, 1) > 0;
            }
        }
        if (untouched)
            count_host(supply, prices, config, usage, example, untouched);
    }
}

// Pressure is a group's part of the demand over its part of the supply. From 1 up, what the group
// can use runs out before the rest does; well below 1, that is unlikely.
static double scarcity(double pressure)
{
    return MIN(pressure * pressure, 1);
}

// Keeping a place for a task of 2 GPUs takes GPUs from an emptier host, which a task of 8 needs. So
// each size counts by its part of the demand for that size and above.
static double part_of_larger_demand(const struct prices *prices, const struct task_demand *multi)
{
    double same = 0, larger = 0;
    for (const struct task_demand *other = prices->multi_gpu;
         other < prices->multi_gpu + prices->multi_gpu_count; other++) {
        same += other->gpus == multi->gpus ? other->tasks * other->gpus : 0;
        larger += other->gpus > multi->gpus ? other->tasks * other->gpus : 0;
    }
    return same / (same + larger);
}

static void set_premiums(struct prices *prices, const struct mix_totals *mix,
                         const struct free_supply *supply)
{
    double free_per_asked = supply->free_shares[WHOLE] / mix->gpus, pressure[TYPE_BITS] = {0};
    for (uint32_t c = 0; c < mix->restricted.count; c++) {
        const struct task_demand *group = &mix->restricted.items[c];
        double usable = 1;
        for (uint32_t type = 0; type < TYPE_BITS; type++)
            usable += group->types >> type & 1 ? supply->whole_of_type[type] : 0;
        for (uint32_t type = 0; type < TYPE_BITS; type++)
            pressure[type] += group->types >> type & 1 ? group->tasks * free_per_asked / usable : 0;
    }
    for (uint32_t type = 0; type < TYPE_BITS; type++)
        prices->premium[type] = scarcity(pressure[type]);

    for (uint32_t g = 0; g < prices->multi_gpu_count; g++) {
        struct task_demand *multi = &prices->multi_gpu[g];
        double multi_pressure = multi->tasks * free_per_asked / (supply->multi_gpu_places[g] + 1);
        multi->premium = multi_gpu_premium * multi->gpus * scarcity(multi_pressure) *
                         part_of_larger_demand(prices, multi);
    }
}

// The GPUs asked for, by ratio: what a rank takes of a resource over the mean for its share. A host
// with x times what its free shares need on average can serve x / ratio of them, or all.
struct usage_ratios {
    double gpus[SHORTAGE_STEPS], gpus_per_ratio[SHORTAGE_STEPS];
};

static void add_ratio(struct usage_ratios *usage_ratios, double gpus, double takes, double mean)
{
    if (takes > 0) {
        uint32_t step =
            MIN((uint32_t)(takes / (takes + mean) * SHORTAGE_STEPS), SHORTAGE_STEPS - 1);
        usage_ratios->gpus[step] += gpus;
        usage_ratios->gpus_per_ratio[step] += gpus * mean / takes;
    }
}

static void tabulate_shortage(double *shortage, const struct usage_ratios *usage_ratios,
                              double all_gpus)
{
    double needing_more = 0, per_ratio = 0;
    shortage[SHORTAGE_STEPS] = 0;
    for (int step = SHORTAGE_STEPS - 1; step >= 0; step--) {
        needing_more += usage_ratios->gpus[step];
        per_ratio += usage_ratios->gpus_per_ratio[step];
        shortage[step] = (needing_more - per_ratio * step / (SHORTAGE_STEPS - step)) / all_gpus;
    }
}

static void set_shortages(struct prices *prices, const struct mix_totals *mix,
                          const struct demand_counts *demand_counts)
{
    struct usage_ratios cpus = {0}, memory = {0};
    LIST_EACH (seen, demand_counts) {
        const struct demand *demand = &seen->demand;
        uint32_t size = share_size(demand);
        const struct share_demand *mean = &mix->shares[size];
        double gpus = ranks_seen(seen) * size / WHOLE;
        add_ratio(&cpus, gpus, (double)demand->cpus, mean->cpus * demand->gpus);
        add_ratio(&memory, gpus, (double)demand->host_memory, mean->memory * demand->gpus);
    }
    tabulate_shortage(prices->short_of_cpus, &cpus, mix->gpus);
    tabulate_shortage(prices->short_of_memory, &memory, mix->gpus);
}

void prices_compute(struct prices *prices, const struct demand_counts *demand_counts,
                    const struct catalog *catalog, const struct usage *usage)
{
    struct mix_totals mix;
    struct free_supply supply;
    sum_up(&mix, demand_counts);
    choose_multi_gpu(prices, &mix.multi_gpu);
    count_supply(&supply, prices, catalog, usage);
    set_premiums(prices, &mix, &supply);
    set_shortages(prices, &mix, demand_counts);
    prices->unseen = 1 / mix.jobs;
    // IEEE 754 fixes the result of a square root, so it is the same everywhere.
    prices->uncertainty = 1 / sqrt(MIN(mix.jobs, supply.free_shares[WHOLE]));

    prices->untouched = prices->uncertainty + supply.open_hosts * open_host_premium;

    share_prices_find(mix.shares, supply.free_shares, prices->free_shares);
    for (uint32_t size = 0; size <= WHOLE; size++)
        prices->free_shares[size].worth += prices->uncertainty * size * size / (2 * WHOLE * WHOLE);
    prices->free_shares[WHOLE].worth += prices->uncertainty;
}

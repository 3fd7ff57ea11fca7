#include "engine/packing/outlook.h"

#include <math.h>
#include <string.h>

enum { MAX_GROUPS = 64 };

// What a place for a gang adds to each of its GPUs, at most.
static const double gang_premium = 0.25;

// What each host that is partly used adds to the premium on those that are untouched.
static const double open_host_premium = 1.0 / 4096;

// The jobs seen, summed up. It starts with one job of a whole GPU, so that it is never empty.
struct mix {
    double jobs, gpus;
    struct share_demand shares[WHOLE + 1];
    // The tasks that can use only some types of GPU, with `tasks` counted in GPUs, and the gangs.
    struct groups {
        struct gang items[MAX_GROUPS];
        uint32_t count;
    } choosy, gangs;
};

// What is free.
struct supply {
    double holes[WHOLE + 1];
    double whole_of_type[TYPE_BITS];
    double gang_places[MAX_GANGS];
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

static double ranks_seen(const struct sighting *sighting)
{
    return (double)sighting->times * MAX(sighting->demand.tasks, 1) * sighting->demand.gpus;
}

static bool is_near(double a, double b)
{
    return 4 * MAX(a, b) <= 5 * MIN(a, b);
}

static bool is_alike(const struct gang *a, const struct gang *b)
{
    return a->gpus == b->gpus && a->types == b->types && is_near(a->cpus, b->cpus) &&
           is_near(a->memory, b->memory);
}

// Adds to the group that is like it, or makes one unless there are too many.
static void add_to_group(struct groups *groups, struct gang addition)
{
    struct gang *group = groups->items, *end = group + groups->count;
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

static void sum_up(struct mix *mix, const struct sightings *sightings)
{
    *mix = (struct mix){.jobs = 1, .gpus = 1};
    LIST_EACH (seen, sightings) {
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
            add_to_group(&mix->choosy, (struct gang){.types = seen->types, .tasks = gpus});
        if (demand->gpus > 1 && size == WHOLE)
            add_to_group(&mix->gangs,
                         (struct gang){demand->gpus, seen->types, tasks, cpus, memory, 0});
    }
    for (struct share_demand *share = mix->shares; share <= &mix->shares[WHOLE]; share++) {
        share->cpus /= MAX(share->ranks, 1);
        share->memory /= MAX(share->ranks, 1);
    }
    mix->shares[WHOLE].ranks++;
}

static void choose_gangs(struct outlook *outlook, struct groups *gangs)
{
    for (outlook->gang_count = 0; outlook->gang_count < MAX_GANGS && gangs->count;) {
        struct gang *most = gangs->items;
        for (struct gang *gang = most; gang < gangs->items + gangs->count; gang++)
            if (gang->tasks * gang->gpus > most->tasks * most->gpus)
                most = gang;
        uint32_t at = outlook->gang_count++;
        for (; at > 0 && outlook->gangs[at - 1].gpus > most->gpus; at--)
            outlook->gangs[at] = outlook->gangs[at - 1];
        outlook->gangs[at] = *most;
        *most = gangs->items[--gangs->count];
    }
}

// Counts `times` hosts that are like this one, and returns how many whole GPUs it has.
static uint32_t count_host(struct supply *supply, const struct outlook *outlook,
                           const struct build *build, const struct usage *usage, uint32_t host,
                           double times)
{
    uint32_t whole = 0;
    for (uint32_t i = 0; i < build->visible.count; i++) {
        uint32_t physical = build->visible.physical[i];
        uint32_t size =
            hole_size(usage_gpu(usage, host, physical), build->gpus->gpus[physical].memory);
        supply->holes[size] += times;
        if (size == WHOLE) {
            supply->whole_of_type[build->type[physical]] += times;
            whole++;
        }
    }
    struct spare spare = spare_of(build, usage->hosts[host].taken);
    for (uint32_t g = 0; g < outlook->gang_count && outlook->gangs[g].gpus <= whole; g++)
        supply->gang_places[g] += times * gang_places(&outlook->gangs[g], build, whole, spare);
    return whole;
}

// It starts with one whole GPU, so that it is never empty.
static void count_supply(struct supply *supply, const struct outlook *outlook,
                         const struct catalog *catalog, const struct usage *usage)
{
    *supply = (struct supply){.holes[WHOLE] = 1};
    LIST_EACH (build, &catalog->builds) {
        uint32_t untouched = 0, example = 0;
        LIST_EACH (host, &build->hosts) {
            if (host_is_untouched(usage, *host)) {
                untouched++;
                example = *host;
            } else {
                supply->open_hosts += count_host(supply, outlook, build, usage, *host, 1) > 0;
            }
        }
        if (untouched)
            count_host(supply, outlook, build, usage, example, untouched);
    }
}

// Pressure is a group's part of the demand over its part of the supply. From 1 up, what the group
// can use runs out before the rest does; well below 1, that is unlikely.
static double scarcity(double pressure)
{
    return MIN(pressure * pressure, 1);
}

// Sparing a gang's place takes GPUs from an emptier host, which larger gangs are waiting for. So a
// gang counts by the part that its size has in the demand for that size and above.
static double standing(const struct outlook *outlook, const struct gang *gang)
{
    double same = 0, larger = 0;
    for (const struct gang *other = outlook->gangs; other < outlook->gangs + outlook->gang_count;
         other++) {
        same += other->gpus == gang->gpus ? other->tasks * other->gpus : 0;
        larger += other->gpus > gang->gpus ? other->tasks * other->gpus : 0;
    }
    return same / (same + larger);
}

static void set_premiums(struct outlook *outlook, const struct mix *mix,
                         const struct supply *supply)
{
    double free_per_asked = supply->holes[WHOLE] / mix->gpus, pressure[TYPE_BITS] = {0};
    for (uint32_t c = 0; c < mix->choosy.count; c++) {
        const struct gang *group = &mix->choosy.items[c];
        double usable = 1;
        for (uint32_t type = 0; type < TYPE_BITS; type++)
            usable += group->types >> type & 1 ? supply->whole_of_type[type] : 0;
        for (uint32_t type = 0; type < TYPE_BITS; type++)
            pressure[type] += group->types >> type & 1 ? group->tasks * free_per_asked / usable : 0;
    }
    for (uint32_t type = 0; type < TYPE_BITS; type++)
        outlook->premium[type] = scarcity(pressure[type]);

    for (uint32_t g = 0; g < outlook->gang_count; g++) {
        struct gang *gang = &outlook->gangs[g];
        double gang_pressure = gang->tasks * free_per_asked / (supply->gang_places[g] + 1);
        gang->premium =
            gang_premium * gang->gpus * scarcity(gang_pressure) * standing(outlook, gang);
    }
}

// The GPUs asked for, by appetite: what a rank takes of a resource over the mean for its share. A
// host with x times what its holes need on average can serve x / appetite of them, or all.
struct appetites {
    double gpus[SHORTAGE_STEPS], gpus_per_appetite[SHORTAGE_STEPS];
};

static void add_appetite(struct appetites *appetites, double gpus, double takes, double mean)
{
    if (takes > 0) {
        uint32_t step =
            MIN((uint32_t)(takes / (takes + mean) * SHORTAGE_STEPS), SHORTAGE_STEPS - 1);
        appetites->gpus[step] += gpus;
        appetites->gpus_per_appetite[step] += gpus * mean / takes;
    }
}

static void tabulate_shortage(double *shortage, const struct appetites *appetites, double all_gpus)
{
    double hungrier = 0, per_appetite = 0;
    shortage[SHORTAGE_STEPS] = 0;
    for (int step = SHORTAGE_STEPS - 1; step >= 0; step--) {
        hungrier += appetites->gpus[step];
        per_appetite += appetites->gpus_per_appetite[step];
        shortage[step] = (hungrier - per_appetite * step / (SHORTAGE_STEPS - step)) / all_gpus;
    }
}

static void set_shortages(struct outlook *outlook, const struct mix *mix,
                          const struct sightings *sightings)
{
    struct appetites cpus = {0}, memory = {0};
    LIST_EACH (seen, sightings) {
        const struct demand *demand = &seen->demand;
        uint32_t size = share_size(demand);
        const struct share_demand *mean = &mix->shares[size];
        double gpus = ranks_seen(seen) * size / WHOLE;
        add_appetite(&cpus, gpus, (double)demand->cpus, mean->cpus * demand->gpus);
        add_appetite(&memory, gpus, (double)demand->host_memory, mean->memory * demand->gpus);
    }
    tabulate_shortage(outlook->short_of_cpus, &cpus, mix->gpus);
    tabulate_shortage(outlook->short_of_memory, &memory, mix->gpus);
}

void outlook_form(struct outlook *outlook, const struct sightings *sightings,
                  const struct catalog *catalog, const struct usage *usage)
{
    struct mix mix;
    struct supply supply;
    sum_up(&mix, sightings);
    choose_gangs(outlook, &mix.gangs);
    count_supply(&supply, outlook, catalog, usage);
    set_premiums(outlook, &mix, &supply);
    set_shortages(outlook, &mix, sightings);
    outlook->unseen = 1 / mix.jobs;
    // IEEE 754 fixes the result of a square root, so it is the same everywhere.
    outlook->caution = 1 / sqrt(MIN(mix.jobs, supply.holes[WHOLE]));

    outlook->untouched = outlook->caution + supply.open_hosts * open_host_premium;

    holes_appraise(mix.shares, supply.holes, outlook->holes);
    for (uint32_t size = 0; size <= WHOLE; size++)
        outlook->holes[size].worth += outlook->caution * size * size / (2 * WHOLE * WHOLE);
    outlook->holes[WHOLE].worth += outlook->caution;
}

#include "engine/packing/stock.h"

#include <string.h>

static uint32_t nearness(uint32_t distance)
{
    return 1U << (DISTANCE_IN_HOST - distance);
}

// What a GPU adds to the `others` that are whole.
struct ties {
    uint32_t cohesion;
    bool linked;
};

static struct ties ties_with(const struct build *build, const uint8_t *holes, uint32_t physical,
                             uint32_t others)
{
    struct ties ties = {0};
    if (!others)
        return ties;
    if (build->plain && build->islands == 1)
        return (struct ties){others * nearness(DISTANCE_NVLINK), true};
    if (build->plain && build->islands == build->visible.count)
        return (struct ties){others * nearness(build->apart), false};

    const struct gpu_set *set = build->gpus;
    for (uint32_t other = 0; other < set->count; other++) {
        if (holes[other] == WHOLE && other != physical) {
            ties.cohesion +=
                nearness(gpu_set_distance(set, MAX(physical, other), MIN(physical, other)));
            ties.linked |= set->island[other] == set->island[physical];
        }
    }
    return ties;
}

void stock_resize(struct stock *stock, const struct outlook *outlook, const uint8_t *holes,
                  uint32_t physical, uint32_t size)
{
    const struct hole *from = &outlook->holes[holes[physical]], *to = &outlook->holes[size];
    stock->sum.worth -= hole_loss(outlook, stock->build->type[physical], holes[physical], size);
    stock->sum.fill += to->fill - from->fill;
    stock->sum.cpus += to->cpus - from->cpus;
    stock->sum.memory += to->memory - from->memory;
    stock->free += size - holes[physical];
    if (holes[physical] == WHOLE) {
        struct ties lost = ties_with(stock->build, holes, physical, --stock->whole);
        stock->cohesion -= lost.cohesion;
        stock->linked -= lost.linked;
    }
    if (size == WHOLE) {
        struct ties gained = ties_with(stock->build, holes, physical, stock->whole++);
        stock->cohesion += gained.cohesion;
        stock->linked += gained.linked;
    }
}

struct stock stock_of(const struct outlook *outlook, const struct build *build,
                      const struct usage *usage, uint32_t host, uint8_t *holes)
{
    struct stock stock = {build, .taken = usage->hosts[host].taken,
                          .untouched = host_is_untouched(usage, host)};
    memset(holes, 0, build->gpus->count);
    for (uint32_t i = 0; i < build->visible.count; i++) {
        uint32_t physical = build->visible.physical[i];
        uint32_t size =
            hole_size(usage_gpu(usage, host, physical), build->gpus->gpus[physical].memory);
        if (size)
            stock_resize(&stock, outlook, holes, physical, size);
        holes[physical] = (uint8_t)size;
    }
    return stock;
}

static double shortage(const double *steps, double has, double needs)
{
    if (needs < 1)
        return 0;
    double at = has / (has + needs) * SHORTAGE_STEPS;
    int step = MIN((int)at, SHORTAGE_STEPS - 1);
    return steps[step] + (steps[step + 1] - steps[step]) * (at - step);
}

// The GPUs that jobs like those seen, or unseen ones that want their even part of the host, could
// not use for want of CPUs or memory.
double stock_stranded(const struct stock *stock, const struct outlook *outlook)
{
    const struct build *build = stock->build;
    struct spare spare = spare_of(build, stock->taken);
    double cpus = shortage(outlook->short_of_cpus, spare.cpus, stock->sum.cpus);
    double memory = shortage(outlook->short_of_memory, spare.memory, stock->sum.memory);
    double left = MIN(spare.cpus * build->per_size.cpus, spare.memory * build->per_size.memory);
    double unmatched = stock->free * (1.0 / WHOLE) - left * build->visible.count;
    return stock->sum.fill * MAX(cpus, memory) + outlook->unseen * MAX(unmatched, 0);
}

// Least of all, CPUs and memory are worth more together, which sends a task to the tightest host.
static double spare_cohesion(const struct build *build, struct spare spare)
{
    double cpus = spare.cpus * build->per_largest.cpus;
    double memory = spare.memory * build->per_largest.memory;
    return (cpus * cpus + memory * memory) / 4;
}

double stock_worth(const struct stock *stock, const struct outlook *outlook)
{
    struct spare spare = spare_of(stock->build, stock->taken);
    double cohesion = stock->cohesion + spare_cohesion(stock->build, spare);
    double linked = LINKED_PREMIUM * outlook->caution * outlook->caution * stock->linked;
    double worth = stock->sum.worth + linked + outlook->caution * cohesion / COHESION_UNIT +
                   (stock->untouched ? outlook->untouched : 0);
    for (uint32_t g = 0; g < outlook->gang_count && outlook->gangs[g].gpus <= stock->whole; g++) {
        const struct gang *gang = &outlook->gangs[g];
        worth += gang->premium * gang_places(gang, stock->build, stock->whole, spare);
    }
    return worth - stock_stranded(stock, outlook);
}

#include "engine/packing/host_free.h"

#include <string.h>

#include "engine/score/distance.h"

// What a GPU adds to the `others` that are whole.
struct gpu_links {
    uint32_t cohesion;
    bool linked;
};

static struct gpu_links links_with(const struct host_config *config, const uint8_t *free_shares,
                                   uint32_t physical, uint32_t others)
{
    struct gpu_links links = {0};
    if (!others)
        return links;
    if (config->plain && config->islands == 1)
        return (struct gpu_links){others * distance_nearness(DISTANCE_NVLINK), true};
    if (config->plain && config->islands == config->visible.count)
        return (struct gpu_links){others * distance_nearness(config->apart), false};

    const struct gpu_set *set = config->gpus;
    for (uint32_t other = 0; other < set->count; other++) {
        if (free_shares[other] == WHOLE && other != physical) {
            links.cohesion += distance_nearness(
                gpu_set_distance(set, MAX(physical, other), MIN(physical, other)));
            links.linked |= set->island[other] == set->island[physical];
        }
    }
    return links;
}

void host_free_resize(struct host_free *host_free, const struct prices *prices,
                      const uint8_t *free_shares, uint32_t physical, uint32_t size)
{
    const struct share_price *from = &prices->free_shares[free_shares[physical]],
                             *to = &prices->free_shares[size];
    host_free->sum.worth -=
        free_share_loss(prices, host_free->config->type[physical], free_shares[physical], size);
    host_free->sum.fill += to->fill - from->fill;
    host_free->sum.cpus += to->cpus - from->cpus;
    host_free->sum.memory += to->memory - from->memory;
    host_free->free += size - free_shares[physical];
    if (free_shares[physical] == WHOLE) {
        struct gpu_links lost =
            links_with(host_free->config, free_shares, physical, --host_free->whole);
        host_free->cohesion -= lost.cohesion;
        host_free->linked -= lost.linked;
    }
    if (size == WHOLE) {
        struct gpu_links gained =
            links_with(host_free->config, free_shares, physical, host_free->whole++);
        host_free->cohesion += gained.cohesion;
        host_free->linked += gained.linked;
    }
}

struct host_free host_free_of(const struct prices *prices, const struct host_config *config,
                              const struct usage *usage, uint32_t host, uint8_t *free_shares)
{
    struct host_free host_free = {config, .taken = usage->hosts[host].taken,
                                  .untouched = host_is_untouched(usage, host)};
    memset(free_shares, 0, config->gpus->count);
    for (uint32_t i = 0; i < config->visible.count; i++) {
        uint32_t physical = config->visible.physical[i];
        uint32_t size =
            free_share_of(usage_gpu(usage, host, physical), config->gpus->gpus[physical].memory);
        if (size)
            host_free_resize(&host_free, prices, free_shares, physical, size);
        free_shares[physical] = (uint8_t)size;
    }
    return host_free;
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
double host_free_stranded(const struct host_free *host_free, const struct prices *prices)
{
    const struct host_config *config = host_free->config;
    struct host_resources spare = resources_left(config, host_free->taken);
    double cpus = shortage(prices->short_of_cpus, spare.cpus, host_free->sum.cpus);
    double memory = shortage(prices->short_of_memory, spare.memory, host_free->sum.memory);
    double left = MIN(spare.cpus * config->per_size.cpus, spare.memory * config->per_size.memory);
    double unmatched = host_free->free * (1.0 / WHOLE) - left * config->visible.count;
    return host_free->sum.fill * MAX(cpus, memory) + prices->unseen * MAX(unmatched, 0);
}

// Least of all, CPUs and memory are worth more together, which sends a task to the tightest host.
static double spare_cohesion(const struct host_config *config, struct host_resources spare)
{
    double cpus = spare.cpus * config->per_largest.cpus;
    double memory = spare.memory * config->per_largest.memory;
    return (cpus * cpus + memory * memory) / 4;
}

double host_free_worth(const struct host_free *host_free, const struct prices *prices)
{
    struct host_resources spare = resources_left(host_free->config, host_free->taken);
    double cohesion = host_free->cohesion + spare_cohesion(host_free->config, spare);
    double linked = LINKED_PREMIUM * prices->uncertainty * prices->uncertainty * host_free->linked;
    double worth = host_free->sum.worth + linked + prices->uncertainty * cohesion / COHESION_UNIT +
                   (host_free->untouched ? prices->untouched : 0);
    for (uint32_t g = 0;
         g < prices->multi_gpu_count && prices->multi_gpu[g].gpus <= host_free->whole; g++) {
        const struct task_demand *multi = &prices->multi_gpu[g];
        worth +=
            multi->premium * multi_gpu_places(multi, host_free->config, host_free->whole, spare);
    }
    return worth - host_free_stranded(host_free, prices);
}

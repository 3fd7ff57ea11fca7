#include "engine/packing/packer.h"

#include "engine/packing/host_index.h"

// The mix is that of the latest demands, which bounds the work and lets it follow a change.
enum { MAX_DEMAND_COUNTS = 4096, JOBS_PER_PRICING = 256 };

// The catalog, prices and index are made when they are first needed.
struct packer {
    struct arena *arena;
    const struct usage *usage;
    struct demand_counts demand_counts; // a ring, once it is full
    size_t learnt, typed;               // demand counts ever added, and ever given their types
    size_t prices_due;                  // when `learnt` reaches this, the prices are out of date
    struct catalog catalog;
    struct prices *prices;
    struct host_index *index;
};

struct packer *packer_new(struct arena *arena, const struct usage *usage)
{
    struct packer *packer = NEW(arena, struct packer);
    *packer = (struct packer){.arena = arena, .usage = usage};
    return packer;
}

void packer_learn(struct packer *packer, const struct demand *demand, uint32_t times)
{
    if (!demand->gpus || !times)
        return;
    struct demand_count demand_count = {*demand, times, 0};
    if (packer->demand_counts.count < MAX_DEMAND_COUNTS)
        LIST_ADD(packer->arena, &packer->demand_counts, demand_count);
    else
        packer->demand_counts.items[packer->learnt % MAX_DEMAND_COUNTS] = demand_count;
    packer->learnt++;
}

void packer_host_changed(struct packer *packer, uint32_t host)
{
    if (packer->index)
        host_index_update(packer->index, host);
}

static void update_prices(struct packer *packer)
{
    if (packer->learnt < packer->prices_due)
        return;
    if (!packer->prices) {
        packer->catalog = catalog_new(packer->arena, packer->usage->cluster);
        packer->prices = NEW(packer->arena, struct prices);
    }
    packer->typed = MAX(packer->typed, packer->learnt - packer->demand_counts.count);
    for (; packer->typed < packer->learnt; packer->typed++) {
        struct demand_count *seen = &packer->demand_counts.items[packer->typed % MAX_DEMAND_COUNTS];
        seen->types = catalog_types(&packer->catalog, &seen->demand.models, seen->demand.memory);
    }
    prices_compute(packer->prices, &packer->demand_counts, &packer->catalog, packer->usage);
    if (packer->index)
        host_index_reprice(packer->index);

    // Pricing visits every host, so a large cluster, which also changes more slowly, waits
    // longer.
    size_t longest = MAX(JOBS_PER_PRICING, packer->usage->cluster->hosts.count / 8);
    packer->prices_due = packer->learnt + 1 + MIN(packer->learnt / 4, longest);
}

int64_t packer_host_worth(struct packer *packer, uint32_t host)
{
    update_prices(packer);
    uint8_t free_shares[MAX_GPUS];
    const struct host_config *config = catalog_config(&packer->catalog, host);
    struct host_free host_free =
        host_free_of(packer->prices, config, packer->usage, host, free_shares);
    return worth_rounded(host_free_worth(&host_free, packer->prices));
}

enum packer_answer packer_place_task(struct packer *packer, const struct problem *problem,
                                     struct plan *plan)
{
    if (!one_task_applies(problem))
        return PACKER_DOES_NOT_APPLY;
    update_prices(packer);
    if (!packer->index)
        packer->index =
            host_index_new(packer->arena, packer->usage, &packer->catalog, packer->prices);
    return one_task_place(packer->index, problem, plan);
}

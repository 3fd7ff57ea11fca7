// What each sort of free capacity is worth, in GPUs, given the jobs seen and what is left.
#pragma once

#include "engine/packing/catalog.h"
#include "engine/packing/demand.h"
#include "engine/packing/share_prices.h"

enum { SHORTAGE_STEPS = 64, MAX_MULTI_GPU = 16 };

// Jobs of one size that have been seen.
struct demand_count {
    struct demand demand;
    uint32_t times;
    uint64_t types; // of GPU that would do
};

struct demand_counts {
    LIST_FIELDS(struct demand_count);
};

// Like tasks taken together: those that need several whole GPUs, or only some types of GPU.
struct task_demand {
    uint32_t gpus;
    uint64_t types;
    double tasks;
    double cpus, memory; // the mean for one task
    double premium;      // on each place where one could start
};

struct prices {
    struct share_price free_shares[WHOLE + 1];
    // The part of its expected fill that a host loses for want of CPUs or memory, at each step of
    // has / (has + needs) from 0 to 1.
    double short_of_cpus[SHORTAGE_STEPS + 1], short_of_memory[SHORTAGE_STEPS + 1];
    double premium[TYPE_BITS]; // on each type of GPU, as some jobs can use no other
    struct task_demand multi_gpu[MAX_MULTI_GPU]; // the most asked for, from the smallest up
    uint32_t multi_gpu_count;
    // The sampling error in all the above, and so the premium on keeping things whole. It falls
    // from 1 as more jobs are seen, and rises again as the free GPUs run out.
    double uncertainty;
    // The premium on an untouched host. It grows with the number of hosts that are partly used,
    // since one more adds ever less choice.
    double untouched;
    double unseen; // the chance that the next job is like none of those seen
};

void prices_compute(struct prices *prices, const struct demand_counts *demand_counts,
                    const struct catalog *catalog, const struct usage *usage);

// The free share, in hundredths, of a GPU that has this use and this much memory.
static inline uint32_t free_share_of(struct gpu_use use, uint64_t memory)
{
    if (use.block || use.share >= WHOLE_GPU || (memory && use.memory >= memory))
        return 0;
    uint32_t size = (WHOLE_GPU - use.share) / (WHOLE_GPU / WHOLE);
    if (memory && use.memory)
        size = MIN(size, (uint32_t)((double)(memory - use.memory) * WHOLE / (double)memory));
    return size;
}

// How many such tasks could start on a host.
static inline uint32_t multi_gpu_places(const struct task_demand *multi,
                                        const struct host_config *config, uint32_t whole_gpus,
                                        struct host_resources spare)
{
    if (whole_gpus < multi->gpus || !(multi->types & config->types))
        return 0;
    uint32_t places = whole_gpus / multi->gpus;
    while (places * multi->cpus > spare.cpus || places * multi->memory > spare.memory)
        places--;
    return places;
}

// Whether nothing of the host is held or blocked.
bool host_is_untouched(const struct usage *usage, uint32_t host);

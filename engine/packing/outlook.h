// What each sort of free capacity is worth, in GPUs, given the jobs seen and what is left.
#pragma once

#include "engine/packing/catalog.h"
#include "engine/packing/holes.h"
#include "engine/packing/packer.h"

enum { SHORTAGE_STEPS = 64, MAX_GANGS = 16 };

// Jobs of one size that have been seen.
struct sighting {
    struct demand demand;
    uint32_t times;
    uint64_t types; // of GPU that would do
};

struct sightings {
    LIST_FIELDS(struct sighting);
};

// Tasks that need several whole GPUs on one host.
struct gang {
    uint32_t gpus;
    uint64_t types;
    double tasks;
    double cpus, memory; // the mean for one task
    double premium;      // on each place where one could start
};

struct outlook {
    struct hole holes[WHOLE + 1];
    // The part of its expected fill that a host loses for want of CPUs or memory, at each step of
    // has / (has + needs) from 0 to 1.
    double short_of_cpus[SHORTAGE_STEPS + 1], short_of_memory[SHORTAGE_STEPS + 1];
    double premium[TYPE_BITS];    // on each type of GPU, as some jobs can use no other
    struct gang gangs[MAX_GANGS]; // the most asked for, from the smallest up
    uint32_t gang_count;
    // The sampling error in all the above, and so the premium on keeping things whole. It falls
    // from 1 as more jobs are seen, and rises again as the free GPUs run out.
    double caution;
    // The premium on an untouched host. It grows with the number of hosts that are partly used,
    // since one more adds ever less choice.
    double untouched;
    double unseen; // the chance that the next job is like none of those seen
};

void outlook_form(struct outlook *outlook, const struct sightings *sightings,
                  const struct catalog *catalog, const struct usage *usage);

// The size of the hole in a GPU that has this much memory, and is used so.
static inline uint32_t hole_size(struct gpu_use use, uint64_t memory)
{
    if (use.block || use.share >= WHOLE_GPU || (memory && use.memory >= memory))
        return 0;
    uint32_t size = (WHOLE_GPU - use.share) / (WHOLE_GPU / WHOLE);
    if (memory && use.memory)
        size = MIN(size, (uint32_t)((double)(memory - use.memory) * WHOLE / (double)memory));
    return size;
}

// How many of the gang's tasks could start on a host.
static inline uint32_t gang_places(const struct gang *gang, const struct build *build,
                                   uint32_t whole_gpus, struct spare spare)
{
    if (whole_gpus < gang->gpus || !(gang->types & build->types))
        return 0;
    uint32_t places = whole_gpus / gang->gpus;
    while (places * gang->cpus > spare.cpus || places * gang->memory > spare.memory)
        places--;
    return places;
}

// Whether nothing of the host is held or blocked.
bool host_is_untouched(const struct usage *usage, uint32_t host);

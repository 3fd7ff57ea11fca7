// Among plans of equal cost, the packer prefers the one that leaves the most useful capacity.
#pragma once

#include "engine/packing/demand.h"
#include "engine/packing/one_task.h"

struct packer;

// Knows of no job yet. It reads `usage` from now on, and must be told of every change to it.
struct packer *packer_new(struct arena *arena, const struct usage *usage);
// Counts `times` jobs of this size. The demand's models are kept, not copied. Only the latest 4,096
// calls count. Worths from before a call and after it cannot be compared.
void packer_learn(struct packer *packer, const struct demand *demand, uint32_t times);
void packer_host_changed(struct packer *packer, uint32_t host);

// The worth of what is free on a host, as `usage` stands at this moment: the solver calls it before
// and after trying a plan, and of two that cost the same takes the one that loses less.
int64_t packer_host_worth(struct packer *packer, uint32_t host);

// The quick way for a request of one task: fills in the devices of a plan from plan_new() with the
// cheapest choice that leaves the most. It does not apply to a request with a `within` rule, nor
// where the cheapest GPUs might be ones that are not all equally far apart.
enum packer_answer packer_place_task(struct packer *packer, const struct problem *problem,
                                     struct plan *plan);

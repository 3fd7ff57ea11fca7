// Puts shortages into words, for refusals and for the reasons of relaxations.
#pragma once

#include "engine/solver/find/shortage.h"

// "rack", "NVLink domain".
const char *domain_text(const struct cluster *cluster, uint32_t scope);
// The job's rule that the shortage is about; without a name if there is none.
struct domain_rule shortage_rule(const struct problem *problem, const struct shortage *shortage);
// The most GPU memory that a rank of the job needs, with the jobs colocated with it.
uint64_t job_gpu_memory(const struct problem *problem, uint32_t job);
// `job "a" needs 16 groups of 8 GPUs within one host, 14 are free`.
const char *shortage_text(struct arena *arena, const struct problem *problem,
                          const struct shortage *shortage);
// A count of what the shortage is about, with a unit only where it is a size.
const char *shortage_amount_text(struct arena *arena, const struct shortage *shortage,
                                 uint64_t amount);

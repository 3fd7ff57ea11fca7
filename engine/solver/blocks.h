// The ranks of a replica that must stay together, for each scope.
//
// Groups that overlap join up, and what must share a host shares a rack too. So on a
// [pp 2, dp 2, tp 2] mesh, `within: {tp: host, dp: rack}` gives the host blocks 01, 23, 45 and 67
// inside the rack blocks 0123 and 4567.
#pragma once

#include "engine/problem.h"

// How to read an `nvlink` rule. Only a cluster where some hosts are on an NVLink fabric and some
// are not needs NVLINK_EITHER, whose blocks do not nest with the others.
enum nvlink_reading { NVLINK_IN_HOST, NVLINK_AS_LEVEL, NVLINK_EITHER };

// Blocks are numbered in the order of their lowest ranks.
struct partition {
    uint32_t scope, count;
    uint32_t *block_of, *sizes;
    uint32_t size; // of every block; 0 if they differ
};

// Outermost first, and only for scopes with a rule that binds.
struct blocks {
    LIST_FIELDS(struct partition);
    bool regular; // every partition has blocks of one size
};

// For a job and those colocated with it, the first being the one that has all the ranks.
struct blocks blocks_new(struct arena *arena, const struct problem *problem, const uint32_t *jobs,
                         size_t job_count, enum nvlink_reading reading);
// NULL if there is none.
const struct partition *blocks_at(const struct blocks *blocks, uint32_t scope);
// The size of the scope's blocks; 1 if it has none, or they differ.
uint32_t blocks_size_at(const struct blocks *blocks, uint32_t scope);
// The ranks in an order that keeps every block in one piece.
uint32_t *blocks_order(struct arena *arena, const struct blocks *blocks, uint32_t ranks);

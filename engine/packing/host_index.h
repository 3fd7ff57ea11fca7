// What is free on every host, indexed so that a search meets few hosts that are full.
#pragma once

#include "engine/packing/host_free.h"

enum { BUCKETS = 9, MAX_MEMOS = 64 };

struct host_entry {
    struct host_free host_free;
    double worth, stranded;
    struct host_resources spare;
    uint32_t largest_share; // that is free on one GPU
    uint8_t free_shares[];
};

struct domain_free {
    uint64_t free; // in hundredths of a GPU
    uint32_t hosts, touched;
};

// How a task would fare on an untouched host of one configuration. Only new prices change that.
struct untouched_memo {
    uint32_t size, pricing; // it holds only for these two, and for the next
    bool may_take_lesser;
    uint32_t distance;
    int64_t loss;
};

struct host_index {
    struct arena *arena;
    const struct usage *usage;
    const struct catalog *catalog;
    const struct prices *prices;
    struct host_entry **of_host; // NULL for a host that has never been touched
    // A bit for each touched host whose largest free share is in that bucket or a higher one.
    uint64_t *buckets[BUCKETS];
    struct domain_free *domains;             // the root's is not kept up to date
    uint32_t *untouched_of_config;           // how many hosts
    uint32_t pricing;                        // counts the changes to the prices
    struct untouched_memo *memos[MAX_MEMOS]; // by size, and then by configuration
};

static inline uint32_t bucket_of(uint32_t share)
{
    return (share * (BUCKETS - 1) + WHOLE_GPU - 1) / WHOLE_GPU;
}

static inline bool host_index_touched(const struct host_index *index, uint32_t host)
{
    return index->buckets[0][host / 64] >> host % 64 & 1;
}

struct host_index *host_index_new(struct arena *arena, const struct usage *usage,
                                  const struct catalog *catalog, const struct prices *prices);
// After a change to the host's use.
void host_index_update(struct host_index *index, uint32_t host);
// After a change to the prices.
void host_index_reprice(struct host_index *index);
// One for each configuration. Sizes may share them.
struct untouched_memo *host_index_memos(struct host_index *index, uint32_t size);
// `entry` must be followed by a byte for each of the host's GPUs.
void host_entry_fill(struct host_entry *entry, const struct host_index *index, uint32_t host);

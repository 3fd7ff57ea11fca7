// The hosts that a task may use.
#pragma once

#include "engine/request.h"

// Ascending host indices. With `all` set it is every host, and the list is not used.
struct host_set {
    bool all;
    const uint32_t *hosts;
    uint32_t count;
};

// Makes each distinct set once, so that thousands of jobs and rules can share a large one, and
// equal sets have the same `hosts`. Set the first three fields and leave the rest zero.
struct host_sets {
    struct arena *arena;
    const struct cluster *cluster;
    struct strings *notices;
    LIST(struct host_set) sets;
    struct map keys, contents;
};

// Fails if the lists are malformed, or name no host of the cluster.
bool host_sets_named(struct host_sets *sets, const struct constraint *constraint,
                     struct host_set *set, struct error *error);
struct host_set host_sets_labelled(struct host_sets *sets, const struct pairs *labels);
struct host_set host_sets_intersect(struct host_sets *sets, struct host_set a, struct host_set b);

bool host_set_has(const struct host_set *set, uint32_t host);

static inline uint32_t host_set_size(const struct host_set *set, const struct cluster *cluster)
{
    return set->all ? (uint32_t)cluster->hosts.count : set->count;
}

static inline uint32_t host_set_at(const struct host_set *set, uint32_t index)
{
    return set->all ? index : set->hosts[index];
}

// Where a placement's ranks sit, apart from any request or cluster.
#pragma once

#include "engine/plan.h"

struct rank_map_job {
    const char *name;
    uint32_t replicas, ranks;
    struct device_ref *devices; // at replica x ranks + rank
};

struct rank_map {
    LIST_FIELDS(struct rank_map_job);
};

// A rank that is new has no `from.host`, and one that is gone has no `to.host`.
struct move {
    const char *job;
    uint32_t replica, rank;
    struct device_ref from, to;
};

struct moves {
    LIST_FIELDS(struct move);
};

bool device_ref_is_on(struct device_ref device, const char *host);
// By UUID where both have one, else by host and physical index.
bool device_ref_same(struct device_ref a, struct device_ref b);

struct rank_map rank_map_of_plan(struct arena *arena, const struct plan *plan);
// Gives each host the spelling that the cluster has for it.
void rank_map_respell(struct arena *arena, struct rank_map *rank_map,
                      const struct cluster *cluster);
// Ranks are matched by job name, replica and rank.
struct moves rank_map_moves(struct arena *arena, const struct rank_map *before,
                            const struct rank_map *after);

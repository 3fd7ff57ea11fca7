// Which device each rank of a placement has, apart from any request or cluster.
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

struct rank_map rank_map_of_plan(struct arena *arena, const struct plan *plan);
// For each of the request's jobs, the one of its name, or NULL.
const struct rank_map_job *const *rank_map_match_jobs(struct arena *arena,
                                                      const struct rank_map *rank_map,
                                                      const struct request *request);
bool rank_map_has(const struct rank_map *rank_map, struct device_ref gpu);
// Gives each host the spelling that the cluster has for it.
void rank_map_respell(struct rank_map *rank_map, const struct cluster *cluster);
// Ranks are matched by job name, replica and rank.
struct moves rank_map_moves(struct arena *arena, const struct rank_map *before,
                            const struct rank_map *after);

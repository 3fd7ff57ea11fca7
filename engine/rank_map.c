#include "engine/rank_map.h"

#include <string.h>

struct rank_map rank_map_of_plan(struct arena *arena, const struct plan *plan)
{
    struct rank_map rank_map = {0};
    for (size_t j = 0; j < plan->request->jobs.count; j++) {
        const struct job *job = &plan->request->jobs.items[j];
        size_t count = (size_t)job->replicas * job->ranks;
        struct device_ref *devices = NEW_ARRAY(arena, struct device_ref, count);
        for (size_t i = 0; i < count; i++)
            devices[i] = cluster_device_ref(plan->cluster, plan->jobs[j].devices[i]);
        LIST_ADD(arena, &rank_map,
                 (struct rank_map_job){job->name, job->replicas, job->ranks, devices});
    }
    return rank_map;
}

static struct map index_by_name(struct arena *arena, const struct rank_map *rank_map)
{
    struct map names = {0};
    for (uint32_t j = 0; j < rank_map->count; j++)
        map_add(arena, &names, rank_map->items[j].name, strlen(rank_map->items[j].name), j);
    return names;
}

const struct rank_map_job *const *rank_map_match_jobs(struct arena *arena,
                                                      const struct rank_map *rank_map,
                                                      const struct request *request)
{
    struct map names = index_by_name(arena, rank_map);
    const struct rank_map_job **jobs =
        NEW_ARRAY(arena, const struct rank_map_job *, request->jobs.count);
    for (size_t j = 0; j < request->jobs.count; j++) {
        const char *name = request->jobs.items[j].name;
        uint32_t index = map_find(&names, name, strlen(name));
        jobs[j] = index == MAP_ABSENT ? NULL : &rank_map->items[index];
    }
    return jobs;
}

void rank_map_respell(struct rank_map *rank_map, const struct cluster *cluster)
{
    const char *stored = NULL, *spelled = NULL;
    LIST_EACH (job, rank_map) {
        for (size_t i = 0; i < (size_t)job->replicas * job->ranks; i++) {
            if (job->devices[i].host != stored) {
                stored = job->devices[i].host;
                uint32_t host = cluster_match_host(cluster, stored);
                spelled = host == NO_HOST ? stored : cluster->hosts.items[host].name;
            }
            job->devices[i].host = spelled;
        }
    }
}

static struct device_ref device_of_rank(const struct rank_map_job *job, uint32_t replica,
                                        uint32_t rank)
{
    if (!job || replica >= job->replicas || rank >= job->ranks)
        return (struct device_ref){.physical = NO_GPU};
    return job->devices[(size_t)replica * job->ranks + rank];
}

// Either side may be NULL, for a job that is new or gone.
static void add_moves(struct arena *arena, struct moves *moves, const char *name,
                      const struct rank_map_job *before, const struct rank_map_job *after)
{
    for (uint32_t replica = 0;; replica++) {
        uint32_t old_ranks = before && replica < before->replicas ? before->ranks : 0;
        uint32_t new_ranks = after && replica < after->replicas ? after->ranks : 0;
        if (!old_ranks && !new_ranks)
            return;
        for (uint32_t rank = 0; rank < MAX(old_ranks, new_ranks); rank++) {
            struct device_ref from = device_of_rank(before, replica, rank),
                              to = device_of_rank(after, replica, rank);
            if (!device_ref_same(from, to))
                LIST_ADD(arena, moves, (struct move){name, replica, rank, from, to});
        }
    }
}

struct moves rank_map_moves(struct arena *arena, const struct rank_map *before,
                            const struct rank_map *after)
{
    struct map old_jobs = index_by_name(arena, before);
    struct moves moves = {0};
    bool *kept = NEW_ARRAY(arena, bool, before->count);
    for (size_t j = 0; j < after->count; j++) {
        const struct rank_map_job *job = &after->items[j];
        uint32_t old = map_find(&old_jobs, job->name, strlen(job->name));
        if (old != MAP_ABSENT)
            kept[old] = true;
        add_moves(arena, &moves, job->name, old == MAP_ABSENT ? NULL : &before->items[old], job);
    }
    for (size_t j = 0; j < before->count; j++)
        if (!kept[j])
            add_moves(arena, &moves, before->items[j].name, &before->items[j], NULL);
    return moves;
}

bool rank_map_has(const struct rank_map *rank_map, struct device_ref gpu)
{
    LIST_EACH (job, rank_map)
        for (size_t i = 0; i < (size_t)job->replicas * job->ranks; i++)
            if (device_ref_same(job->devices[i], gpu))
                return true;
    return false;
}

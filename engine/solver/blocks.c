#include "engine/solver/blocks.h"

#include "base/sets.h"
#include "base/sort.h"

struct joiner {
    struct arena *arena, scratch;
    const struct problem *problem;
    const uint32_t *jobs;
    size_t job_count;
    enum nvlink_reading reading;
    uint32_t ranks;
    uint32_t *sets; // made when first needed
};

static uint32_t read_scope(const struct joiner *joiner, uint32_t job, struct domain_rule rule)
{
    uint32_t scope = scope_of(joiner->problem->cluster, rule);
    if (scope == SCOPE_NVLINK && joiner->problem->jobs[job].all_on_cpu)
        return SCOPE_NONE;
    return scope == SCOPE_NVLINK && joiner->reading == NVLINK_AS_LEVEL
               ? joiner->problem->cluster->nvlink_depth
               : scope;
}

static bool join_groups(struct joiner *joiner, struct mesh_groups groups)
{
    if (groups.length < 2)
        return false;
    if (!joiner->sets)
        joiner->sets = sets_new(&joiner->scratch, joiner->ranks);
    for (uint32_t group = 0; group < groups.count; group++) {
        uint32_t first = mesh_group_rank(&groups, group, 0);
        for (uint32_t member = 1; member < groups.length; member++)
            sets_join(joiner->sets, first, mesh_group_rank(&groups, group, member));
    }
    return true;
}

static bool join_scope(struct joiner *joiner, uint32_t scope)
{
    bool binds = false;
    for (size_t i = 0; i < joiner->job_count; i++) {
        const struct job *job = &joiner->problem->request->jobs.items[joiner->jobs[i]];
        if (scope == SCOPE_HOST)
            binds |= join_groups(joiner,
                                 (struct mesh_groups){NULL, job->tasks, job->devices_per_task, 1});
        if (read_scope(joiner, joiner->jobs[i], job->within) == scope)
            binds |= join_groups(joiner, (struct mesh_groups){NULL, 1, job->ranks, 1});
        LIST_EACH (mesh, &job->meshes)
            for (uint32_t axis = 0; axis < mesh->axis_count; axis++)
                if (read_scope(joiner, joiner->jobs[i], mesh->axes[axis].within) == scope)
                    binds |= join_groups(joiner, mesh_groups(mesh, axis));
    }
    return binds;
}

static struct partition partition_now(struct joiner *joiner, uint32_t scope)
{
    struct partition partition = {scope,
                                  .block_of = NEW_ARRAY(joiner->arena, uint32_t, joiner->ranks)};
    for (uint32_t rank = 0; rank < joiner->ranks; rank++) {
        uint32_t lowest = sets_find(joiner->sets, rank);
        partition.block_of[rank] = lowest == rank ? partition.count++ : partition.block_of[lowest];
    }
    partition.sizes = NEW_ARRAY(joiner->arena, uint32_t, partition.count);
    for (uint32_t rank = 0; rank < joiner->ranks; rank++)
        partition.sizes[partition.block_of[rank]]++;
    partition.size = partition.sizes[0];
    for (uint32_t block = 0; block < partition.count; block++)
        partition.size = partition.sizes[block] == partition.size ? partition.size : 0;
    return partition;
}

struct blocks blocks_new(struct arena *arena, const struct problem *problem, const uint32_t *jobs,
                         size_t job_count, enum nvlink_reading reading)
{
    struct joiner joiner = {.arena = arena,
                            .problem = problem,
                            .jobs = jobs,
                            .job_count = job_count,
                            .reading = reading,
                            .ranks = problem->request->jobs.items[jobs[0]].ranks};
    struct partition inner_first[SCOPE_NVLINK];
    size_t count = 0;
    if (join_scope(&joiner, SCOPE_NVLINK))
        inner_first[count++] = partition_now(&joiner, SCOPE_NVLINK);
    if (reading == NVLINK_EITHER)
        joiner.sets = NULL;
    if (join_scope(&joiner, SCOPE_HOST) || joiner.sets)
        inner_first[count++] = partition_now(&joiner, SCOPE_HOST);
    for (uint32_t depth = (uint32_t)problem->cluster->levels.count; depth > 0; depth--)
        if (join_scope(&joiner, depth))
            inner_first[count++] = partition_now(&joiner, depth);
    arena_free(&joiner.scratch);

    struct blocks blocks = {.regular = true};
    while (count-- > 0) {
        LIST_ADD(arena, &blocks, inner_first[count]);
        blocks.regular &= inner_first[count].size != 0;
    }
    return blocks;
}

const struct partition *blocks_at(const struct blocks *blocks, uint32_t scope)
{
    LIST_EACH (partition, blocks)
        if (partition->scope == scope)
            return partition;
    return NULL;
}

uint32_t blocks_size_at(const struct blocks *blocks, uint32_t scope)
{
    const struct partition *partition = blocks_at(blocks, scope);
    return partition && partition->size ? partition->size : 1;
}

uint32_t *blocks_order(struct arena *arena, const struct blocks *blocks, uint32_t ranks)
{
    uint32_t *order = NEW_ARRAY(arena, uint32_t, ranks);
    for (uint32_t rank = 0; rank < ranks; rank++)
        order[rank] = rank;
    for (size_t level = blocks->count; level-- > 0;)
        sort_items(order, ranks, blocks->items[level].block_of);
    return order;
}

#include "engine/solver/gang.h"

#include "base/sort.h"
#include "engine/solver/align.h"
#include "engine/solver/repair.h"
#include "engine/solver/replica.h"
#include "engine/solver/search.h"

enum { SEARCH_STEPS = 50000, FEW_HOSTS = 256, TIERS = 4 };

struct hosts {
    LIST_FIELDS(uint32_t);
};

static const struct task_class *class_of(const struct state *state, const struct gang_task *task)
{
    return state_class(state, (struct seat){task->crew, task->replica, 0}, task->crew->owner);
}

static bool place_among(struct state *state, const struct gang_task *task, const uint32_t *hosts,
                        size_t count, uint32_t home, bool thorough)
{
    return replica_place(state, &(struct replica_task){task->crew, task->replica, hosts,
                                                       (uint32_t)count, home, thorough});
}

static bool place_in_region(struct state *state, const struct gang_task *task, struct region region,
                            uint32_t home)
{
    const struct host_set *allowed = &class_of(state, task)->hosts;
    if (allowed->all || allowed->count > FEW_HOSTS)
        return place_among(state, task, state->tree.host_at + region.begin, region_size(region),
                           home, task->thorough);
    uint32_t hosts[FEW_HOSTS], count = 0;
    for (uint32_t i = 0; i < allowed->count; i++)
        if (region_has(region, state->tree.position_of[allowed->hosts[i]]))
            hosts[count++] = allowed->hosts[i];
    sort_items(hosts, count, state->tree.position_of);
    return place_among(state, task, hosts, count, home, task->thorough);
}

// The rounds of a sweep go from hosts whose NVLink holds a whole share of the replica, to those
// that hold it somehow, or half of it, to any; and for each, from one host to ever wider domains.
struct round {
    uint32_t least_linked, least_ranks, scope;
};

static uint32_t round_count(const struct state *state)
{
    return TIERS * ((uint32_t)state->cluster->levels.count + 2);
}

static struct round round_at(const struct state *state, const struct crew *crew, uint32_t per_host,
                             uint32_t index)
{
    uint32_t scopes = (uint32_t)state->cluster->levels.count + 2, climbed = index % scopes;
    uint32_t share =
        MAX(MIN(crew->ranks, crew->any_cpu ? 1 : state->largest_host) / per_host, 1) * per_host;
    return (struct round){index < scopes && !crew->any_cpu ? share : 0,
                          index < 2 * scopes   ? share
                          : index < 3 * scopes ? (share + 1) / 2
                                               : 1,
                          climbed ? scopes - 1 - climbed : SCOPE_HOST};
}

// Whether the round can do nothing that an earlier one did not.
static bool is_idle_round(const struct state *state, const struct crew *crew, struct round round)
{
    const struct partition *widest = crew->blocks.count ? crew->blocks.items : NULL;
    if (round.scope == SCOPE_HOST)
        return !crew->any_cpu && crew->ranks > state->largest_host;
    return crew->ranks <= round.least_ranks ||
           (widest && widest->count == 1 && widest->scope <= SCOPE_HOST &&
            widest->scope > round.scope);
}

// Tries the hosts from the sweep's position on, in one domain, taking more until the replica fits.
// If it does not, the sweep moves past them.
static bool place_in_window(struct state *state, const struct gang_task *task,
                            struct inquiry *inquiry, struct round round, struct arena *arena)
{
    struct sweep *sweep = task->sweep;
    struct region domain =
        region_overlap(sweep->region, tree_region(&state->tree, round.scope,
                                                  state_cpu(state->tree.host_at[sweep->position])));
    struct hosts hosts = {0};
    uint64_t found = 0, wanted = task->crew->ranks;
    for (uint32_t at = sweep->position; at < domain.end; at++) {
        struct capacity capacity = state_capacity(state, inquiry, state->tree.host_at[at]);
        if (capacity.ranks >= round.least_ranks && capacity.linked >= round.least_linked) {
            sweep->position = hosts.count ? sweep->position : at;
            LIST_ADD(arena, &hosts, state->tree.host_at[at]);
            found += capacity.ranks;
        }
        if (found < wanted && (at + 1 < domain.end || found < task->crew->ranks))
            continue;
        if (place_among(state, task, hosts.items, hosts.count, NO_HOST, false))
            return true;
        wanted = 2 * found;
    }
    sweep->position = domain.end;
    return false;
}

// Whether hosts that were no use to one crew are no use to the other.
static bool need_the_same(const struct state *state, const struct crew *a, const struct crew *b)
{
    const struct job *p = &state->problem->request->jobs.items[a->owner],
                     *q = &state->problem->request->jobs.items[b->owner];
    const struct task_class *x = state->problem->jobs[a->owner].classes.items,
                            *y = state->problem->jobs[b->owner].classes.items;
    bool same = a->alike && a->jobs.count == 1 && !p->spread.name && !p->max_tasks_per_host &&
                a->bindings.count == a->blocks.count && a->blocks.count == b->blocks.count &&
                a->ranks == b->ranks && p->share == q->share &&
                p->memory + p->shard_memory <= q->memory + q->shard_memory && p->cpus <= q->cpus &&
                p->host_memory <= q->host_memory && p->tasks == q->tasks &&
                p->models.count == q->models.count && x->on_cpu == y->on_cpu &&
                x->pinned_id == y->pinned_id && x->hosts.hosts == y->hosts.hosts;
    for (size_t i = 0; same && i < p->models.count; i++)
        same = text_equal(p->models.items[i], q->models.items[i]);
    for (size_t i = 0; same && i < a->blocks.count; i++)
        same = a->blocks.items[i].scope == b->blocks.items[i].scope &&
               a->blocks.items[i].size == b->blocks.items[i].size;
    return same;
}

// Moves the sweep on to a host with that many GPUs open.
static void skip_full_hosts(const struct state *state, struct sweep *sweep, uint32_t gpus)
{
    uint32_t *first = &sweep->first_with[MIN(gpus, MAX_GPUS)];
    while (*first < sweep->region.end && state->open_in_host[state->tree.host_at[*first]] < gpus)
        ++*first;
    sweep->position = MAX(sweep->position, *first);
    while (sweep->position < sweep->region.end &&
           state->open_in_host[state->tree.host_at[sweep->position]] < gpus)
        sweep->position++;
}

static bool place_by_sweep(struct state *state, const struct gang_task *task, struct region region)
{
    struct sweep *sweep = task->sweep;
    bool goes_on = sweep->crew && task->crew->alike &&
                   (sweep->crew == task->crew || need_the_same(state, sweep->crew, task->crew));
    if (!goes_on || sweep->region.begin != region.begin || sweep->region.end != region.end) {
        sweep->round = 0;
        sweep->position = region.begin;
    }
    sweep->crew = task->crew;
    sweep->region = region;
    struct inquiry inquiry =
        state_inquiry(state, (struct seat){task->crew, task->replica, 0}, &task->crew->blocks);
    struct arena scratch = {0};
    bool placed = false;
    while (!placed && sweep->round < round_count(state)) {
        struct round round = round_at(state, task->crew, inquiry.per_host, sweep->round);
        bool idle =
            is_idle_round(state, task->crew, round) || round.least_linked > state->largest_island;
        if (!idle)
            skip_full_hosts(state, sweep, task->crew->any_cpu ? 0 : round.least_ranks);
        if (idle || sweep->position >= region.end) {
            sweep->round++;
            sweep->position = region.begin;
        } else {
            placed = place_in_window(state, task, &inquiry, round, &scratch);
        }
    }
    arena_free(&scratch);
    return placed;
}

static bool place_by_search(struct state *state, const struct gang_task *task, struct region region)
{
    struct arena scratch = {0};
    struct seats seats = {0};
    search_add_replica(&scratch, state, task->crew, task->replica, &seats);
    bool placed =
        search_place(state, &(struct search_task){seats.items, seats.count, region, NO_HOST,
                                                  SEARCH_STEPS}) == OUTCOME_PLACED;
    arena_free(&scratch);
    return placed;
}

// Lays the replica out as if no rule singled out any task, near where the search put those, and
// then repairs that sketch.
static bool place_by_sketch(struct state *state, const struct gang_task *task, struct region region,
                            uint32_t home)
{
    const struct problem_job *job = &state->problem->jobs[task->crew->owner];
    struct task_class plain = job->classes.items[job->commonest_class];
    plain.pinned_id = ANY_GPU;
    state->pretended_class = &plain;
    struct arena scratch = {0};
    struct formers sketch = {0};
    if (place_in_region(state, task, region, home))
        LIST_ADD(&scratch, &sketch, former_of_state(&scratch, state, task->crew, task->replica));
    state_unplace_replica(state, task->crew, task->replica);
    state->pretended_class = NULL;
    if (sketch.count)
        align_sketch(state, sketch.items, home);
    bool placed = sketch.count && repair_place(state, &sketch, region, REPAIR_SPECIAL_FIRST);
    arena_free(&scratch);
    return placed;
}

// The host to build the sketch around: where the search put the anchor, or else its roomiest.
static uint32_t choose_home(const struct state *state, const struct gang_task *task)
{
    struct seat anchor = {task->crew, task->replica,
                          align_anchor_rank(state, task->crew, task->replica)};
    if (anchor.rank == task->crew->ranks)
        return NO_HOST;
    if (state_is_placed(state, anchor))
        return state_device(state, anchor)->host;
    const struct host_set *allowed = &state_class(state, anchor, task->crew->owner)->hosts;
    uint32_t home = allowed->hosts[0];
    for (uint32_t i = 1; i < allowed->count; i++)
        home = state->open_in_host[allowed->hosts[i]] > state->open_in_host[home]
                   ? allowed->hosts[i]
                   : home;
    return home;
}

static bool place_unalike(struct state *state, const struct gang_task *task, struct region region)
{
    bool placed = place_by_search(state, task, region);
    if (placed && !task->thorough)
        return true;
    uint32_t home = choose_home(state, task);
    if (!placed)
        return place_by_sketch(state, task, region, home);

    struct arena scratch = {0};
    const struct device *searched =
        COPY_ARRAY(&scratch, state_device(state, (struct seat){task->crew, task->replica, 0}),
                   task->crew->ranks);
    uint64_t cost = state_replica_cost(state, task->crew, task->replica);

    state_unplace_replica(state, task->crew, task->replica);
    if (!place_by_sketch(state, task, region, home) ||
        state_replica_cost(state, task->crew, task->replica) > cost) {
        state_unplace_replica(state, task->crew, task->replica);
        placed = state_place_replica(state, task->crew, task->replica, searched);
    }
    arena_free(&scratch);
    return placed;
}

static bool place(struct state *state, const struct gang_task *task)
{
    struct crew *crew = task->crew;
    struct region region = region_overlap(
        task->region, state_region(state, (struct seat){crew, task->replica, crew->ranks - 1}));
    if (!crew_replica_is_uniform(crew, state->problem, task->replica))
        return place_unalike(state, task, region);

    const struct host_set *allowed = &class_of(state, task)->hosts;

    bool sweeps = task->sweep && (allowed->all || allowed->count > FEW_HOSTS);
    if (sweeps ? place_by_sweep(state, task, region)
               : place_in_region(state, task, region, NO_HOST))
        return true;
    bool was_conclusive = crew->blocks.regular && crew->jobs.count == 1 &&
                          crew->reading != NVLINK_EITHER &&
                          crew->bindings.count == crew->blocks.count;
    return !was_conclusive && place_by_search(state, task, region);
}

bool gang_place(struct state *state, const struct gang_task *task)
{
    // Where `spread` has been eased, each domain still takes one replica before any takes two.
    struct crew *crew = task->crew;
    uint32_t limit = state->problem->jobs[crew->owner].spread_limit;
    state->spread_limit = crew->crowding = task->replica ? MAX(crew->crowding, 1) : 1;
    bool placed = place(state, task);
    while (!placed && crew->crowding < limit) {
        state->spread_limit = crew->crowding = MIN(crew->crowding + 1 + crew->crowding / 8, limit);
        if (task->sweep)
            task->sweep->crew = NULL;
        placed = place(state, task);
    }
    state->spread_limit = UINT32_MAX;
    return placed;
}

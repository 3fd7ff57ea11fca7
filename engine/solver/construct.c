#include "engine/solver/construct.h"

#include <stdlib.h>

#include "base/sets.h"
#include "base/sort.h"
#include "engine/solver/gang.h"

// Past this many replicas x hosts, each replica no longer looks at every host.
enum { MOST_LOOKS = 300000, MOST_COMPARED = 6, FEW_REPLICAS = 4 };

// Crews tied by `near`, whose replicas of one number are placed together.
struct family {
    LIST(struct crew *) crews;
    uint32_t scope; // the widest of its ties
    uint32_t replicas;
    uint64_t hardness[3];
};

struct builder {
    struct state *state;
    struct arena arena;
    bool thorough, hurried;
    struct sweep sweep;
    LIST(struct family) families;
    struct seats placed; // rank 0 of each replica that it has placed
    const struct crew *stuck;
};

struct regions {
    LIST_FIELDS(struct region);
};

// Something that must lie in one domain: one replica number of a family, or with no family, all.
struct errand {
    const struct family *family;
    uint32_t replica;
};

static uint32_t width_order(const struct cluster *cluster, uint32_t scope)
{
    return scope == SCOPE_NVLINK && cluster->nvlink_depth ? 2 * cluster->nvlink_depth + 1
                                                          : 2 * scope;
}

static void rate_hardness(const struct state *state, const struct crew *crew, uint64_t *hardness)
{
    const struct job *job = &state->problem->request->jobs.items[crew->owner];
    uint64_t choosiness = job->models.count > 0;
    LIST_EACH (class, &state->problem->jobs[crew->owner].classes) {
        uint64_t barred =
            state->cluster->hosts.count - host_set_size(&class->hosts, state->cluster);
        choosiness = MAX(choosiness,
                         4 * barred + 2 * (class->pinned_id != ANY_GPU) + (job->models.count > 0));
    }
    hardness[0] = 2 * choosiness + crew->any_gpu;
    hardness[1] = (uint64_t)(job->share ? job->share : WHOLE_GPU) << 48 |
                  (uint64_t)blocks_size_at(&crew->blocks, SCOPE_HOST) << 24 | crew->ranks;
    hardness[2] = (uint64_t)MIN(crew->traffic, 1e9) << 32 |
                  (uint32_t)MIN((job->memory >> 20) + job->cpus, UINT32_MAX);
}

static int harder_first(const uint64_t *a, const uint64_t *b)
{
    for (int i = 0; i < 3; i++)
        if (a[i] != b[i])
            return a[i] > b[i] ? -1 : 1;
    return 0;
}

static int compare_families(const void *first, const void *second)
{
    const struct family *a = first, *b = second;
    int order = harder_first(a->hardness, b->hardness);
    return order ? order : a->crews.items[0] < b->crews.items[0] ? -1 : 1;
}

static void add_to_family(struct builder *builder, struct family *family, struct crew *crew,
                          bool goes_first)
{
    const struct cluster *cluster = builder->state->cluster;
    uint64_t hardness[3];
    rate_hardness(builder->state, crew, hardness);
    hardness[0] = goes_first ? UINT64_MAX : hardness[0];
    LIST_ADD(&builder->arena, &family->crews, crew);
    if (harder_first(hardness, family->hardness) < 0) {
        for (int i = 0; i < 3; i++)
            family->hardness[i] = hardness[i];
        family->crews.items[family->crews.count - 1] = family->crews.items[0];
        family->crews.items[0] = crew;
    }
    family->replicas = MAX(family->replicas, crew->replicas);
    LIST_EACH (binding, &crew->bindings)
        if (!binding->partition && binding->bonds_per_replica &&
            (!family->scope ||
             width_order(cluster, binding->scope) < width_order(cluster, family->scope)))
            family->scope = binding->scope;
}

static void find_families(struct builder *builder, const struct crew *first)
{
    const struct request *request = builder->state->problem->request;
    struct crews *crews = &builder->state->crews;
    uint32_t *sets = sets_new(&builder->arena, (uint32_t)crews->count),
             *family_of = NEW_ARRAY(&builder->arena, uint32_t, crews->count);
    for (uint32_t j = 0; j < request->jobs.count; j++)
        if (request->jobs.items[j].near != NO_JOB && request->jobs.items[j].near_within.name)
            sets_join(sets, crews->crew_of_job[j], crews->crew_of_job[request->jobs.items[j].near]);
    builder->families.items = NEW_ARRAY(&builder->arena, struct family, crews->count);
    for (uint32_t i = 0; i < crews->count; i++) {
        family_of[i] = sets_find(sets, i) == i ? (uint32_t)builder->families.count++
                                               : family_of[sets_find(sets, i)];
        add_to_family(builder, &builder->families.items[family_of[i]], &crews->items[i],
                      &crews->items[i] == first);
    }
    qsort(builder->families.items, builder->families.count, sizeof *builder->families.items,
          compare_families);
}

static void undo_to(struct builder *builder, size_t mark)
{
    while (builder->placed.count > mark) {
        struct seat seat = builder->placed.items[--builder->placed.count];
        state_unplace_replica(builder->state, seat.crew, seat.replica);
        builder->sweep = (struct sweep){0};
    }
}

static uint64_t cost_since(const struct builder *builder, size_t mark)
{
    uint64_t cost = 0;
    for (size_t i = mark; i < builder->placed.count; i++)
        cost += state_replica_cost(builder->state, builder->placed.items[i].crew,
                                   builder->placed.items[i].replica);
    return cost;
}

static uint64_t gpus_for_one_replica(const struct family *family)
{
    struct gpu_need need = {0};
    LIST_EACH (crew, &family->crews)
        gpu_need_add(&need, *crew, (*crew)->ranks, 1);
    return need.whole + need.shared;
}

// The domains of a scope with enough open GPUs: first those with enough in untouched hosts, and
// among those the fullest first.
static struct regions list_domains(struct builder *builder, struct arena *arena, uint32_t scope,
                                   struct region region, uint64_t gpus, size_t most)
{
    const struct state *state = builder->state;
    struct regions found = {0}, sorted = {0};
    LIST(uint64_t) keys = {0};
    uint32_t scopes[] = {scope == SCOPE_NVLINK ? state->cluster->nvlink_depth : scope,
                         scope == SCOPE_NVLINK ? SCOPE_HOST : SCOPE_NONE};
    for (size_t s = 0; s < COUNT_OF(scopes); s++) {
        for (uint32_t at = region.begin; scopes[s] && at < region.end && found.count < most;) {
            uint32_t host = state->tree.host_at[at];
            struct region domain =
                region_overlap(region, tree_region(&state->tree, scopes[s], state_cpu(host)));
            uint64_t open =
                scopes[s] == SCOPE_HOST
                    ? state->open_in_host[host]
                    : state->open_in_domain[cluster_domain_at(state->cluster, host, scopes[s])];
            uint64_t untouched = scopes[s] == SCOPE_HOST ? gpus : 0;
            for (; at < domain.end && open >= gpus && untouched < gpus; at++)
                if (state->open_in_host[state->tree.host_at[at]] ==
                    state_usable(state, state->tree.host_at[at]).count)
                    untouched += state->open_in_host[state->tree.host_at[at]];
            if (open >= gpus) {
                LIST_ADD(arena, &keys,
                         sort_key((uint64_t)(2 * s + (untouched < gpus)) << 32 | open,
                                  (uint32_t)found.count));
                LIST_ADD(arena, &found, domain);
            }
            at = domain.end;
        }
    }
    sort_keys(keys.items, keys.count);
    LIST_EACH (key, &keys)
        LIST_ADD(arena, &sorted, found.items[sort_key_index(*key)]);
    return sorted;
}

static bool place_families(struct builder *builder, struct region region);

static bool run_errand(struct builder *builder, struct errand errand, struct region region)
{
    if (!errand.family)
        return place_families(builder, region);
    size_t mark = builder->placed.count;
    LIST_EACH (crew, &errand.family->crews) {
        struct seat seat = {*crew, errand.replica, 0};
        if (errand.replica >= (*crew)->replicas || state_is_placed(builder->state, seat))
            continue;
        struct gang_task task = {*crew, errand.replica, region,
                                 builder->thorough && !builder->hurried,
                                 builder->hurried ? &builder->sweep : NULL};
        if (!gang_place(builder->state, &task)) {
            builder->stuck = *crew;
            undo_to(builder, mark);
            return false;
        }
        LIST_ADD(&builder->arena, &builder->placed, seat);
    }
    return true;
}

// Tries the domains from `*next` on, which moves past those that cannot take it. With `compare`,
// it takes the cheapest of the first few that can and the last one.
static bool run_in_one_domain(struct builder *builder, struct errand errand,
                              const struct regions *domains, size_t *next, bool compare)
{
    size_t mark = builder->placed.count;
    while (*next < domains->count && !run_errand(builder, errand, domains->items[*next]))
        ++*next;
    if (*next == domains->count || !compare || *next + 1 == domains->count)
        return *next < domains->count;

    size_t best = *next;
    uint64_t least = cost_since(builder, mark);
    undo_to(builder, mark);
    for (size_t i = *next + 1; i < domains->count; i++) {
        i = i - *next < MOST_COMPARED ? i : domains->count - 1;
        uint64_t cost =
            run_errand(builder, errand, domains->items[i]) ? cost_since(builder, mark) : UINT64_MAX;
        undo_to(builder, mark);
        best = cost < least ? i : best;
        least = MIN(least, cost);
    }
    return run_errand(builder, errand, domains->items[best]);
}

static bool is_anchored(const struct builder *builder, const struct family *family,
                        uint32_t replica)
{
    size_t members = 0;
    LIST_EACH (crew, &family->crews) {
        if (replica < (*crew)->replicas &&
            state_is_placed(builder->state, (struct seat){*crew, replica, 0}))
            return true;
        members += replica < (*crew)->replicas;
    }
    return members < family->crews.count;
}

static bool place_family(struct builder *builder, const struct family *family, struct region region)
{
    struct arena scratch = {0};
    struct regions domains = {0};
    if (family->scope)
        domains =
            list_domains(builder, &scratch, family->scope, region, gpus_for_one_replica(family),
                         builder->hurried ? 4 * family->replicas + 16 : SIZE_MAX);
    bool placed = true,
         compare = builder->thorough && !builder->hurried && family->replicas <= FEW_REPLICAS;
    size_t next = 0;
    for (struct errand errand = {family, 0}; errand.replica < family->replicas && placed;
         errand.replica++) {
        bool needs_domain = family->scope && !is_anchored(builder, family, errand.replica);
        placed = (needs_domain && run_in_one_domain(builder, errand, &domains, &next, compare)) ||
                 run_errand(builder, errand, region);
    }
    arena_free(&scratch);
    return placed;
}

static bool place_families(struct builder *builder, struct region region)
{
    size_t mark = builder->placed.count;
    LIST_EACH (family, &builder->families) {
        if (!place_family(builder, family, region)) {
            undo_to(builder, mark);
            return false;
        }
    }
    return true;
}

bool construct_plan(struct state *state, bool thorough, const struct crew **stuck)
{
    struct builder builder = {.state = state, .thorough = thorough, .stuck = state->crews.items};
    uint64_t replicas = 0;
    struct gpu_need need = {0};
    bool any_placed = false;
    LIST_EACH (crew, &state->crews) {
        gpu_need_add(&need, crew, crew->ranks, crew->replicas);
        for (struct seat seat = {crew, 0, 0}; seat.replica < crew->replicas; seat.replica++) {
            any_placed |= state_is_placed(state, seat);
            replicas += !state_is_placed(state, seat);
        }
    }
    builder.hurried =
        replicas > FEW_REPLICAS && replicas * state->cluster->hosts.count > MOST_LOOKS;
    find_families(&builder, *stuck);

    struct region everywhere = state->tree.regions[ROOT_DOMAIN];
    uint32_t scope =
        any_placed ? SCOPE_NONE : scope_of(state->cluster, state->problem->request->within);
    struct regions domains = scope ? list_domains(&builder, &builder.arena, scope, everywhere,
                                                  need.whole + need.shared, SIZE_MAX)
                                   : (struct regions){0};
    size_t next = 0;
    bool placed = scope ? run_in_one_domain(&builder, (struct errand){0}, &domains, &next,
                                            thorough && !builder.hurried)
                        : place_families(&builder, everywhere);
    *stuck = placed ? NULL : builder.stuck;
    arena_free(&builder.arena);
    return placed;
}

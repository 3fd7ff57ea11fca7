#include "engine/solver/shortage.h"

enum { MOST_LOOKS = 2000000, FEW_CREWS = 16 };

static const struct job *owner_of(const struct state *state, const struct crew *crew)
{
    return &state->problem->request->jobs.items[crew->owner];
}

// The counts must never be too low, so they ask about the rank that the fewest guests burden, and
// where tasks differ they pretend that each may go anywhere.
static struct inquiry lenient_inquiry(struct state *state, struct crew *crew,
                                      struct task_class *anywhere)
{
    *anywhere = (struct task_class){crew->any_cpu, ANY_GPU, {.all = true}};
    state->pretended_class = crew->alike ? NULL : anywhere;
    struct inquiry inquiry =
        state_inquiry(state, (struct seat){crew, 0, crew->ranks - 1}, &crew->blocks);
    inquiry.replicas = crew->replicas;
    return inquiry;
}

// The ranks that fit in each domain, in whole blocks of the scopes from `widest` inwards.
static uint64_t *count_by_domain(struct arena *arena, struct state *state, struct crew *crew,
                                 uint32_t widest, uint32_t *hosts_with_room)
{
    const struct cluster *cluster = state->cluster;
    struct task_class anywhere;
    struct inquiry inquiry = lenient_inquiry(state, crew, &anywhere);
    if (widest == SCOPE_NONE)
        inquiry.per_island = 1;
    if (widest == SCOPE_NONE || widest == SCOPE_NVLINK)
        inquiry.per_host = inquiry.per_island;
    uint64_t *ranks = NEW_ARRAY(arena, uint64_t, cluster->domains.count);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        uint32_t capacity = state_capacity(state, &inquiry, host).ranks;
        ranks[cluster->hosts.items[host].domain] += capacity;
        *hosts_with_room += capacity > 0;
    }
    state->pretended_class = NULL;
    for (size_t index = cluster->domains.count - 1; index > ROOT_DOMAIN; index--) {
        const struct domain *domain = &cluster->domains.items[index];
        uint32_t size =
            widest && domain->depth >= widest ? blocks_size_at(&crew->blocks, domain->depth) : 1;
        ranks[index] -= ranks[index] % size;
        ranks[domain->parent] += ranks[index];
    }
    return ranks;
}

static uint64_t count_for_crew(struct state *state, const struct shortage *shortage)
{
    struct arena scratch = {0};
    struct crew *crew = &state->crews.items[state->crews.crew_of_job[shortage->job]];
    uint32_t hosts = 0;
    bool groups = shortage->kind == SHORT_OF_GROUPS;
    const uint64_t *ranks = count_by_domain(
        &scratch, state, crew, groups ? shortage->scope : MIN(shortage->scope, SCOPE_HOST), &hosts);
    uint64_t free = groups                          ? ranks[ROOT_DOMAIN] / shortage->size
                    : shortage->scope == SCOPE_HOST ? hosts
                                                    : 0;
    for (size_t domain = 0; !groups && domain < state->cluster->domains.count; domain++)
        free += state->cluster->domains.items[domain].depth == shortage->scope && ranks[domain];
    arena_free(&scratch);
    return free;
}

static uint64_t count_for_class(struct state *state, const struct shortage *shortage)
{
    struct crew *crew = &state->crews.items[state->crews.crew_of_job[shortage->job]];
    struct seat seat = {crew, shortage->replica, shortage->rank};
    const struct task_class *class = state_class(state, seat, crew->owner);
    struct inquiry inquiry = {{crew, 0, crew->ranks - 1},
                              owner_of(state, crew)->devices_per_task,
                              1,
                              .replicas = crew->replicas};
    struct task_class unpinned = {class->on_cpu, ANY_GPU, class->hosts};
    inquiry.per_host = shortage->size ? shortage->size : inquiry.per_host;
    state->pretended_class = shortage->size ? &unpinned : class;
    uint64_t ranks = 0;
    for (uint32_t i = 0; i < host_set_size(&class->hosts, state->cluster); i++)
        ranks += state_capacity(state, &inquiry, host_set_at(&class->hosts, i)).ranks;
    state->pretended_class = NULL;
    return ranks / inquiry.per_host;
}

static uint64_t free_on_host(const struct state *state, enum shortage_kind kind, uint32_t host)
{
    const struct host_use *use = &state->usage->hosts[host];
    if (kind == SHORT_OF_ROOM)
        return state->open_in_host[host];
    if (kind != SHORT_OF_SHARES) {
        const struct host_kind *limits = cluster_kind(state->cluster, host);
        uint64_t limit = kind == SHORT_OF_CPUS ? limits->cpus : limits->memory,
                 taken = kind == SHORT_OF_CPUS ? use->taken.cpus : use->taken.memory;
        return use->block ? 0 : limit == NO_LIMIT ? limit : limit - MIN(limit, taken);
    }
    uint64_t shares = 0;
    for (uint32_t i = 0; state->open_in_host[host] && i < state_usable(state, host).count; i++) {
        struct gpu_use gpu = usage_gpu(state->usage, host, state_usable(state, host).physical[i]);
        shares += gpu.block ? 0 : WHOLE_GPU - MIN(gpu.share, WHOLE_GPU);
    }
    return shares;
}

// The most that any one domain of the scope has.
static uint64_t count_for_request(const struct state *state, const struct shortage *shortage)
{
    uint32_t scope = shortage->scope != SCOPE_NVLINK ? shortage->scope
                     : state->cluster->nvlink_depth  ? state->cluster->nvlink_depth
                                                     : SCOPE_HOST;
    uint64_t most = 0;
    for (uint32_t at = 0; at < state->cluster->hosts.count;) {
        uint64_t sum = 0;
        for (uint32_t end =
                 tree_region(&state->tree, scope, state_cpu(state->tree.host_at[at])).end;
             at < end; at++)
            if (__builtin_add_overflow(
                    sum, free_on_host(state, shortage->kind, state->tree.host_at[at]), &sum))
                sum = UINT64_MAX;
        most = MAX(most, sum);
    }
    // NVLink that stays in a host joins no more than the largest island.
    if (shortage->scope == SCOPE_NVLINK && scope == SCOPE_HOST &&
        (shortage->kind == SHORT_OF_ROOM || shortage->kind == SHORT_OF_SHARES))
        return MIN(most, (uint64_t)state->largest_island *
                             (shortage->kind == SHORT_OF_SHARES ? WHOLE_GPU : 1));
    return most;
}

static uint64_t count_blocks(const struct state *state, const struct shortage *shortage)
{
    uint64_t blocks = 0;
    for (uint32_t domain = 0; domain < state->cluster->domains.count; domain++)
        if (state->cluster->domains.items[domain].depth == shortage->scope)
            blocks += state->open_in_domain[domain] / shortage->size;
    for (uint32_t host = 0; shortage->scope >= SCOPE_HOST && host < state->cluster->hosts.count;
         host++) {
        uint16_t whole[MAX_GPUS] = {0}; // by island
        for (uint32_t i = 0; i < state_usable(state, host).count; i++) {
            struct device gpu = state_gpu(state, host, i);
            uint32_t island = shortage->scope == SCOPE_NVLINK
                                  ? cluster_kind(state->cluster, host)->gpus->island[gpu.physical]
                                  : 0;
            if (usage_gpu_fits(state->usage, gpu, (struct gpu_amount){WHOLE_GPU, 0}))
                blocks += ++whole[island] % shortage->size == 0;
        }
    }
    return blocks;
}

uint64_t shortage_recount(struct state *state, const struct shortage *shortage)
{
    if (shortage->kind == SHORT_OF_BLOCKS || shortage->kind == SHORT_OF_PAIRS)
        return count_blocks(state, shortage);
    if (shortage->kind == SHORT_OF_GROUPS || shortage->kind == SHORT_OF_DOMAINS)
        return count_for_crew(state, shortage);
    return shortage->kind == SHORT_OF_SPECIAL ? count_for_class(state, shortage)
                                              : count_for_request(state, shortage);
}

static bool is_short(struct state *state, struct shortage candidate, struct shortage *shortage)
{
    if (!candidate.needed)
        return false;
    *shortage = candidate;
    shortage->free = shortage_recount(state, shortage);
    return shortage->free < shortage->needed;
}

static bool is_short_for_class(struct state *state, struct crew *crew, struct shortage *shortage)
{
    struct arena scratch = {0};
    const struct job *job = owner_of(state, crew);
    const struct problem_job *own = &state->problem->jobs[crew->owner];
    struct shortage *classes = NEW_ARRAY(&scratch, struct shortage, own->classes.count);
    for (uint32_t task = job->replicas * job->tasks; task-- > 0;) {
        struct shortage *class = &classes[own->class_of_task[task]];
        *class = (struct shortage){SHORT_OF_SPECIAL, crew->owner, .replica = task / job->tasks,
                                   .rank = task % job->tasks * job->devices_per_task,
                                   .needed = class->needed + 1};
    }
    bool found = false;
    for (size_t i = 0, looks = 0; i < own->classes.count && looks < MOST_LOOKS && !found; i++) {
        found = is_short(state, classes[i], shortage);
        struct shortage block = classes[i];
        block.scope = SCOPE_HOST;
        block.size = blocks_size_at(&crew->blocks, SCOPE_HOST);
        block.needed = block.size > job->devices_per_task && !own->classes.items[i].hosts.all;
        found = found || is_short(state, block, shortage);
        looks += host_set_size(&own->classes.items[i].hosts, state->cluster);
    }
    arena_free(&scratch);
    return found;
}

static bool is_short_for_crew(struct state *state, struct crew *crew, struct shortage *shortage)
{
    uint32_t index = crew->owner;
    uint64_t ranks = (uint64_t)crew->replicas * crew->ranks;
    if (state->problem->jobs[crew->owner].class_of_task &&
        is_short_for_class(state, crew, shortage))
        return true;
    if (crew->any_cpu && crew->any_gpu)
        return false;
    // From the narrowest scope out, so that the rule named is the first that binds.
    for (size_t level = crew->blocks.count; level-- > 0;) {
        const struct partition *partition = &crew->blocks.items[level];
        bool countable = partition->size &&
                         (partition->scope != SCOPE_NVLINK || crew->reading == NVLINK_IN_HOST);
        if (countable &&
            is_short(state,
                     (struct shortage){SHORT_OF_GROUPS, index, partition->scope, partition->size,
                                       .needed = ranks / partition->size},
                     shortage))
            return true;
    }
    if (is_short(state, (struct shortage){SHORT_OF_GROUPS, index, SCOPE_NONE, 1, .needed = ranks},
                 shortage))
        return true;
    uint32_t spread = scope_of(state->cluster, owner_of(state, crew)->spread),
             limit = state->problem->jobs[crew->owner].spread_limit;
    if (spread && spread != SCOPE_NVLINK &&
        is_short(state,
                 (struct shortage){SHORT_OF_DOMAINS, index, spread,
                                   .needed = (crew->replicas + limit - 1) / limit},
                 shortage))
        return true;
    LIST_EACH (tie, &crew->bindings) {
        if (!tie->bonds_per_replica || !tie->least_gpus)
            continue;
        if (is_short(state,
                     (struct shortage){SHORT_OF_ROOM, index, tie->scope, .needed = tie->least_gpus},
                     shortage))
            return true;
        uint32_t scope = tie->scope == SCOPE_NVLINK && crew->reading == NVLINK_AS_LEVEL
                             ? state->cluster->nvlink_depth
                             : tie->scope;
        if (tie->exclusive && (scope != SCOPE_NVLINK || crew->reading == NVLINK_IN_HOST) &&
            is_short(state,
                     (struct shortage){SHORT_OF_PAIRS, index, scope, (uint32_t)tie->least_gpus,
                                       .needed = tie->replicas},
                     shortage))
            return true;
    }
    return false;
}

static bool is_short_for_request(struct state *state, struct shortage *shortage)
{
    const struct request *request = state->problem->request;
    unsigned __int128 needed[] = {
        [SHORT_OF_SHARES] = 0, [SHORT_OF_CPUS] = 0, [SHORT_OF_MEMORY] = 0};
    for (uint32_t j = 0; j < request->jobs.count; j++) {
        const struct job *job = &request->jobs.items[j];
        if (job->colocate_with == NO_JOB &&
            !state->crews.items[state->crews.crew_of_job[j]].any_cpu)
            needed[SHORT_OF_SHARES] +=
                (uint64_t)job->replicas * job->ranks * (job->share ? job->share : WHOLE_GPU);
        needed[SHORT_OF_CPUS] += (unsigned __int128)job->cpus * job->replicas * job->tasks;
        needed[SHORT_OF_MEMORY] += (unsigned __int128)job->host_memory * job->replicas * job->tasks;
    }
    for (enum shortage_kind kind = SHORT_OF_SHARES; kind <= SHORT_OF_MEMORY; kind++)
        if (is_short(state,
                     (struct shortage){kind, .scope = scope_of(state->cluster, request->within),
                                       .needed = (uint64_t)MIN(needed[kind], UINT64_MAX)},
                     shortage))
            return true;
    return false;
}

static bool counts_in_blocks(const struct crew *crew, const struct partition *partition)
{
    return !crew->any_cpu && !crew->shares_gpus && partition->size &&
           (partition->scope != SCOPE_NVLINK || crew->reading == NVLINK_IN_HOST);
}

// How many blocks like `own` one block of `size` takes the room of. One that fills over half of any
// domain is alone of its kind there, so what it leaves too small to use counts as well.
static uint64_t room_taken(const struct state *state, const struct partition *own, uint32_t size)
{
    const struct cluster *cluster = state->cluster;
    uint32_t least = UINT32_MAX, plain = size / own->size;
    size_t count = own->scope == SCOPE_NVLINK || size <= own->size ? 0
                   : own->scope == SCOPE_HOST                      ? cluster->hosts.count
                                                                   : cluster->domains.count;
    for (size_t i = 0; i < count; i++) {
        uint32_t open = own->scope == SCOPE_HOST                        ? state->open_in_host[i]
                        : cluster->domains.items[i].depth == own->scope ? state->open_in_domain[i]
                                                                        : 0;
        if (open >= 2 * size)
            return plain;
        if (open >= size)
            least = MIN(least, open / own->size - (open - size) / own->size);
    }
    return least == UINT32_MAX ? plain : least;
}

static bool is_short_of_blocks(struct state *state, const struct crew *suspect,
                               struct shortage *shortage)
{
    LIST_EACH (own, &suspect->blocks) {
        if (!counts_in_blocks(suspect, own))
            continue;
        uint64_t needed = 0;
        LIST_EACH (crew, &state->crews) {
            uint64_t most = 0;
            LIST_EACH (partition, &crew->blocks)
                if (partition->scope >= own->scope && counts_in_blocks(crew, partition)) {
                    uint64_t each = state->crews.count > FEW_CREWS
                                        ? partition->size / own->size
                                        : room_taken(state, own, partition->size);
                    most = MAX(most, partition->count * each);
                }
            needed += most * crew->replicas;
        }
        if (is_short(state,
                     (struct shortage){SHORT_OF_BLOCKS, suspect->owner, own->scope, own->size,
                                       .needed = needed},
                     shortage))
            return true;
    }
    return false;
}

bool shortage_find(struct state *state, const struct crew *suspect, struct shortage *shortage)
{
    size_t first = suspect ? (size_t)(suspect - state->crews.items) : 0;
    size_t count = MIN(state->crews.count, MOST_LOOKS / 8 / (state->cluster->hosts.count + 1) + 1);
    for (size_t i = 0; i < count; i++)
        if (is_short_for_crew(state, &state->crews.items[(first + i) % state->crews.count],
                              shortage))
            return true;
    bool found = is_short_for_request(state, shortage);
    for (size_t i = 0; i < MIN(count, FEW_CREWS) && !found; i++)
        found = is_short_of_blocks(state, &state->crews.items[(first + i) % state->crews.count],
                                   shortage);
    return found;
}

#include "engine/solver/model/state.h"

#include <string.h>

#include "base/sort.h"
#include "engine/packing/packer.h"

// The kinds of count.
enum { TASKS_ON_HOST, RANKS_ON_GPU, RANKS_IN_DOMAIN, REPLICAS_IN_DOMAIN };

static bool is_open(const struct state *state, struct device gpu)
{
    struct gpu_use use = usage_gpu(state->usage, gpu.host, gpu.physical);
    return !use.block && use.share < WHOLE_GPU;
}

static void count_open(struct state *state)
{
    const struct cluster *cluster = state->cluster;
    state->open_in_host = NEW_ARRAY(state->arena, uint32_t, cluster->hosts.count);
    state->open_in_domain = NEW_ARRAY(state->arena, uint32_t, cluster->domains.count);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        const struct host_use *use = &state->usage->hosts[host];
        uint32_t usable = state_usable(state, host).count,
                 open = use->gpus || use->block ? 0 : usable;
        for (uint32_t i = 0; use->gpus && i < usable; i++)
            open += is_open(state, state_gpu(state, host, i));
        state->open_in_host[host] = open;
        state->open_in_domain[cluster->hosts.items[host].domain] += open;
        state->largest_host = MAX(state->largest_host, usable);
    }
    for (size_t domain = cluster->domains.count - 1; domain > ROOT_DOMAIN; domain--)
        state->open_in_domain[cluster->domains.items[domain].parent] +=
            state->open_in_domain[domain];
}

static uint32_t largest_island(const struct problem *problem)
{
    uint32_t largest = 0;
    for (size_t k = 0; k < problem->cluster->kinds.count; k++) {
        const uint8_t *island = problem->cluster->kinds.items[k].gpus->island;
        uint16_t sizes[MAX_GPUS] = {0};
        for (uint32_t i = 0; i < problem->usable[k].count; i++) {
            uint32_t size = ++sizes[island[problem->usable[k].physical[i]]];
            largest = MAX(largest, size);
        }
    }
    return largest;
}

struct state *state_new(struct arena *arena, const struct problem *problem, struct usage *usage)
{
    struct state *state = NEW(arena, struct state);
    *state = (struct state){arena, problem, problem->cluster, usage, .spread_limit = UINT32_MAX};
    state->plan = plan_new(arena, problem->request, problem->cluster);
    state->groups = job_groups_new(arena, problem, &state->plan);
    state->tree = tree_new(arena, problem->cluster);
    state->rule_domains = NEW_ARRAY(arena, struct rule_domain, state->groups.set_count);
    LIST_EACH (group, &state->groups)
        for (size_t i = 0; i < (size_t)group->replicas * group->ranks; i++)
            state->plan.jobs[group->owner].devices[i] = NO_DEVICE;
    count_open(state);
    state->largest_island = largest_island(problem);
    return state;
}

static struct counts_key on_gpu(struct rank_ref ref, struct device gpu)
{
    return (struct counts_key){RANKS_ON_GPU, ref.group->owner, ref.replica,
                               gpu.host * MAX_GPUS + (uint32_t)gpu.physical};
}

static struct gpu_amount gpu_amount(const struct state *state, struct rank_ref ref,
                                    struct device gpu)
{
    return plan_gpu_amount(&state->plan, ref.group->owner, ref.rank,
                           cluster_gpu(state->cluster, gpu));
}

// Matching a model is slow, so the last answer is kept. Rank 0 has every guest, so what suits it
// suits all ranks.
static bool suits(struct state *state, struct rank_ref ref, const struct gpu *gpu)
{
    bool alone = ref.group->jobs.count == 1;
    if (state->last_model.group == ref.group && state->last_model.model == gpu->model &&
        state->last_model.has_memory == (gpu->memory != 0) && (state->last_model.suits || alone))
        return state->last_model.suits;
    bool suited = problem_gpu_suits(&state->plan, ref.group->owner, ref.rank, gpu);
    if (ref.rank == 0 || alone)
        state->last_model =
            (__typeof__(state->last_model)){ref.group, gpu->model, gpu->memory != 0, suited};
    return suited;
}

static uint32_t spread_domain(const struct state *state, uint32_t job, struct device device)
{
    return scope_domain(state->cluster, scope_of(state->cluster, state_job(state, job)->spread),
                        device);
}

static bool spread_allows(const struct state *state, struct rank_ref ref, uint32_t job,
                          struct device device)
{
    uint32_t domain = spread_domain(state, job, device),
             limit = MIN(state->problem->jobs[job].spread_limit,
                         job == ref.group->owner ? state->spread_limit : UINT32_MAX);
    struct counts_key replicas = {REPLICAS_IN_DOMAIN, job, 0, domain},
                      own_ranks = {RANKS_IN_DOMAIN, job, ref.replica, domain};
    return counts_get(&state->counts, replicas) < limit || counts_get(&state->counts, own_ranks);
}

// All that depends on which of a host's devices it is, apart from the within_rules.
static bool device_allows(struct state *state, struct rank_ref ref, struct device device)
{
    LIST_EACH (job, &ref.group->constrained) {
        const struct task_class *class = state_class_in(state, ref, *job);
        if (class &&
            (!task_class_takes(class, device) ||
             (state_job(state, *job)->spread.name && !spread_allows(state, ref, *job, device))))
            return false;
    }
    if (device.physical == NO_GPU)
        return true;
    return usage_gpu_fits(state->usage, device, gpu_amount(state, ref, device)) &&
           suits(state, ref, cluster_gpu(state->cluster, device)) &&
           !(ref.group->shares_gpus && counts_get(&state->counts, on_gpu(ref, device)));
}

static bool takes_of_host(const struct job *job)
{
    return job->cpus || job->host_memory || job->max_tasks_per_host;
}

// How many blocks of `ranks` ranks the host can take, apart from its devices. With `ranks` 0 it is
// the one rank alone, which pays for the tasks that it is the first rank of.
static uint32_t host_allows(const struct state *state, struct rank_ref ref, uint32_t ranks,
                            uint32_t host)
{
    unsigned __int128 cpus = 0, memory = 0;
    uint32_t blocks = UINT32_MAX;
    LIST_EACH (index, &ref.group->constrained) {
        const struct job *job = state_job(state, *index);
        const struct task_class *class = state_class_in(state, ref, *index);
        if (class && !class->hosts.all && !host_set_has(&class->hosts, host))
            return 0;
        if (!class || !takes_of_host(job))
            continue;
        uint32_t tasks =
            ranks ? ranks / job->devices_per_task : ref.rank % job->devices_per_task == 0;
        cpus += (unsigned __int128)job->cpus * tasks;
        memory += (unsigned __int128)job->host_memory * tasks;
        if (job->max_tasks_per_host && tasks) {
            uint32_t taken =
                counts_get(&state->counts, (struct counts_key){TASKS_ON_HOST, *index, 0, host});
            blocks = MIN(blocks, (job->max_tasks_per_host - taken) / tasks);
        }
    }
    if (!cpus && !memory)
        return state->usage->hosts[host].block ? 0 : blocks;
    struct host_amount amount = {(uint64_t)MIN(cpus, UINT64_MAX),
                                 (uint64_t)MIN(memory, UINT64_MAX)};
    uint32_t by_amount = usage_host_fits(state->usage, host, amount);
    return MIN(blocks, by_amount);
}

bool state_fits(struct state *state, struct rank_ref ref, struct device device)
{
    state->work++;
    LIST_EACH (rule, &ref.group->rules) {
        const struct rule_domain *set = state_rule_domain(state, rule, ref);
        if (set && set->placed && set->domain != scope_domain(state->cluster, rule->scope, device))
            return false;
    }
    return device_allows(state, ref, device) && host_allows(state, ref, 0, device.host) > 0;
}

// Here and below, `change` is 1 to place the rank and -1 to unplace it.
static void account_job(struct state *state, struct rank_ref ref, uint32_t index,
                        struct device device, int change)
{
    const struct job *job = state_job(state, index);
    if (job->spread.name) {
        uint32_t domain = spread_domain(state, index, device);
        struct counts_key replicas = {REPLICAS_IN_DOMAIN, index, 0, domain},
                          own_ranks = {RANKS_IN_DOMAIN, index, ref.replica, domain};
        if (counts_add(state->arena, &state->counts, own_ranks, change) == (change > 0))
            counts_add(state->arena, &state->counts, replicas, change);
    }
    if (!takes_of_host(job) || ref.rank % job->devices_per_task)
        return;
    if (change > 0)
        usage_take_host(state->usage, device.host, plan_host_amount(&state->plan, index), 0);
    else
        usage_return_host(state->usage, device.host, plan_host_amount(&state->plan, index));
    if (job->max_tasks_per_host)
        counts_add(state->arena, &state->counts,
                   (struct counts_key){TASKS_ON_HOST, index, 0, device.host}, change);
}

static void account_gpu(struct state *state, struct rank_ref ref, struct device gpu, int change)
{
    bool was_open = is_open(state, gpu);
    if (change > 0)
        usage_take_gpu(state->usage, gpu, gpu_amount(state, ref, gpu), 0);
    else
        usage_return_gpu(state->usage, gpu, gpu_amount(state, ref, gpu));
    if (ref.group->shares_gpus)
        counts_add(state->arena, &state->counts, on_gpu(ref, gpu), change);
    if (is_open(state, gpu) == was_open)
        return;
    state->open_in_host[gpu.host] -= (uint32_t)change;
    for (uint32_t domain = state->cluster->hosts.items[gpu.host].domain;;
         domain = state->cluster->domains.items[domain].parent) {
        state->open_in_domain[domain] -= (uint32_t)change;
        if (domain == ROOT_DOMAIN)
            return;
    }
}

static void account(struct state *state, struct rank_ref ref, struct device device, int change)
{
    LIST_EACH (rule, &ref.group->rules) {
        struct rule_domain *set = state_rule_domain(state, rule, ref);
        if (set && !set->placed)
            *set =
                (struct rule_domain){0, scope_domain(state->cluster, rule->scope, device), device};
        if (set)
            set->placed += (uint32_t)change;
    }
    LIST_EACH (job, &ref.group->constrained)
        if (ref.rank < state_job(state, *job)->ranks)
            account_job(state, ref, *job, device, change);
    if (device.physical != NO_GPU)
        account_gpu(state, ref, device, change);
    *state_device(state, ref) = change > 0 ? device : NO_DEVICE;
}

void state_place(struct state *state, struct rank_ref ref, struct device device)
{
    account(state, ref, device, 1);
}

void state_unplace(struct state *state, struct rank_ref ref)
{
    if (state_is_placed(state, ref))
        account(state, ref, *state_device(state, ref), -1);
}

bool state_place_all(struct state *state, struct rank_refs refs, const struct device *devices)
{
    for (size_t i = 0; i < refs.count; i++) {
        if (!state_fits(state, refs.items[i], devices[i])) {
            state_unplace_all(state, refs);
            return false;
        }
        state_place(state, refs.items[i], devices[i]);
    }
    return true;
}

bool state_place_replica(struct state *state, struct rank_ref replica, const struct device *devices)
{
    for (uint32_t rank = 0; rank < replica.group->ranks; rank++) {
        if (!state_fits(state, rank_in(replica, rank), devices[rank])) {
            state_unplace_replica(state, replica);
            return false;
        }
        state_place(state, rank_in(replica, rank), devices[rank]);
    }
    return true;
}

void state_unplace_all(struct state *state, struct rank_refs refs)
{
    LIST_EACH (ref, &refs)
        state_unplace(state, *ref);
}

void state_unplace_replica(struct state *state, struct rank_ref replica)
{
    for (uint32_t rank = 0; rank < replica.group->ranks; rank++)
        state_unplace(state, rank_in(replica, rank));
}

void state_clear(struct state *state)
{
    LIST_EACH (group, &state->groups)
        for (uint32_t replica = 0; replica < group->replicas; replica++)
            state_unplace_replica(state, (struct rank_ref){group, replica, 0});
}

void state_select(struct arena *arena, const struct state *state, struct rank_ref replica,
                  struct rank_list ranks, bool placed, struct rank_refs *refs)
{
    LIST_EACH (rank, &ranks)
        if (state_is_placed(state, rank_in(replica, *rank)) == placed)
            LIST_ADD(arena, refs, rank_in(replica, *rank));
}

struct device *state_copy_devices(struct arena *arena, const struct state *state,
                                  struct rank_refs refs)
{
    struct device *devices = NEW_ARRAY(arena, struct device, refs.count);
    for (size_t i = 0; i < refs.count; i++)
        devices[i] = *state_device(state, refs.items[i]);
    return devices;
}

struct region state_region(const struct state *state, struct rank_ref ref, struct region region)
{
    LIST_EACH (rule, &ref.group->rules) {
        const struct rule_domain *set = state_rule_domain(state, rule, ref);
        if (set && set->placed)
            region = region_overlap(region, tree_region(&state->tree, rule->scope, set->first));
    }
    return region;
}

bool state_is_special(const struct state *state, struct rank_ref ref)
{
    LIST_EACH (job, &ref.group->constrained) {
        const struct task_class *class = state_class_in(state, ref, *job);
        const struct problem_job *own = &state->problem->jobs[*job];
        if (class && (class->pinned_id != ANY_GPU ||
                      (own->class_of_task && class != &own->classes.items[own->commonest_class])))
            return true;
    }
    return false;
}

struct score state_add_score(const struct state *state, struct rank_ref replica, struct score score)
{
    LIST_EACH (job, &replica.group->jobs)
        score_add_replica(&score, state->cluster, state_job(state, *job),
                          state_device(state, replica));
    return score;
}

struct score state_score(const struct state *state)
{
    struct score score = {0};
    LIST_EACH (group, &state->groups)
        for (uint32_t replica = 0; replica < group->replicas; replica++)
            score = state_add_score(state, (struct rank_ref){group, replica, 0}, score);
    return score;
}

bool state_gpus_alike(const struct state *state, struct device a, struct device b)
{
    const struct gpu *p = cluster_gpu(state->cluster, a), *q = cluster_gpu(state->cluster, b);
    struct gpu_use x = usage_gpu(state->usage, a.host, a.physical),
                   y = usage_gpu(state->usage, b.host, b.physical);
    return x.share == y.share && x.memory == y.memory && !x.block == !y.block &&
           p->memory == q->memory && text_equal(p->model, q->model);
}

bool state_hosts_alike(const struct state *state, uint32_t a, uint32_t b)
{
    const struct host *p = &state->cluster->hosts.items[a], *q = &state->cluster->hosts.items[b];
    const struct host_use *x = &state->usage->hosts[a], *y = &state->usage->hosts[b];
    bool alike = p->kind == q->kind && p->domain == q->domain && x->block == y->block &&
                 x->taken.cpus == y->taken.cpus && x->taken.memory == y->taken.memory;
    for (uint32_t i = 0; alike && i < state_usable(state, a).count; i++)
        alike = state_gpus_alike(state, state_gpu(state, a, i), state_gpu(state, b, i));
    return alike;
}

struct capacity_query state_query(const struct state *state, struct rank_ref ref,
                                  const struct blocks *blocks)
{
    bool islands_in_host = blocks != &ref.group->blocks || ref.group->nvlink == NVLINK_IN_HOST;
    uint32_t per_task = state_job(state, ref.group->owner)->devices_per_task;
    return (struct capacity_query){ref, MAX(blocks_size_at(blocks, SCOPE_HOST), per_task),
                                   islands_in_host ? blocks_size_at(blocks, SCOPE_NVLINK) : 1,
                                   .replicas = 1};
}

// How many of the query's replicas could each put a rank on the GPU.
static uint32_t ranks_on_gpu(const struct state *state, const struct capacity_query *query,
                             struct device gpu)
{
    if (query->replicas == 1 || !query->ref.group->shares_gpus)
        return 1;
    struct gpu_amount amount = gpu_amount(state, query->ref, gpu);
    struct gpu_use use = usage_gpu(state->usage, gpu.host, gpu.physical);
    uint64_t times = MIN(query->replicas, (WHOLE_GPU - use.share) / amount.share),
             memory_left = cluster_gpu(state->cluster, gpu)->memory - use.memory;
    return (uint32_t)(amount.memory ? MIN(times, memory_left / amount.memory) : times);
}

static struct host_capacity gpu_capacity(struct state *state, const struct capacity_query *query,
                                         uint32_t host)
{
    const struct gpu_set *set = cluster_kind(state->cluster, host)->gpus;
    struct host_capacity in_island[MAX_GPUS], total = {0};
    memset(in_island, 0, set->count * sizeof *in_island);
    uint32_t gpus = 0;
    for (uint32_t i = 0; i < state_usable(state, host).count; i++) {
        struct device gpu = state_gpu(state, host, i);
        if (!is_open(state, gpu) || !device_allows(state, query->ref, gpu))
            continue;
        in_island[set->island[gpu.physical]].ranks += ranks_on_gpu(state, query, gpu);
        in_island[set->island[gpu.physical]].linked++;
        gpus++;
    }
    for (uint32_t i = 0; i < set->count && gpus >= query->per_host; i++) {
        if (in_island[i].linked >= query->per_island)
            total.ranks += in_island[i].ranks / query->per_island * query->per_island;
        total.linked = MAX(total.linked, in_island[i].linked);
    }
    return total;
}

// As far as the host's devices decide.
static struct host_capacity device_capacity(struct state *state, struct capacity_query *query,
                                            uint32_t host)
{
    if (state_class(state, query->ref)->on_cpu)
        return (struct host_capacity){.ranks = device_allows(state, query->ref, cpu_of(host)) *
                                               MAX_RANKS};
    if (!state->open_in_host[host])
        return (struct host_capacity){0};
    bool like_its_kind = !state->usage->hosts[host].gpus;
    LIST_EACH (job, &query->ref.group->constrained)
        like_its_kind &= !state_job(state, *job)->spread.name;
    if (!like_its_kind)
        return gpu_capacity(state, query, host);
    if (query->untouched_kind != cluster_kind(state->cluster, host))
        query->untouched = gpu_capacity(state, query, host);
    query->untouched_kind = cluster_kind(state->cluster, host);
    return query->untouched;
}

struct host_capacity state_capacity(struct state *state, struct capacity_query *query,
                                    uint32_t host)
{
    const struct task_class *assumed = state->assumed_class;
    state->assumed_class = query->class ? query->class : assumed;
    state->work += 1 + state->open_in_host[host] / 2;
    struct host_capacity devices = device_capacity(state, query, host);
    uint32_t blocks = devices.ranks ? host_allows(state, query->ref, query->per_host, host) : 0;
    uint32_t ranks = blocks ? MIN(blocks, devices.ranks / query->per_host) * query->per_host : 0;
    state->assumed_class = assumed;
    return (struct host_capacity){host, ranks, MIN(devices.linked, ranks)};
}

static size_t keep_distinct(uint64_t *values, size_t count)
{
    sort_keys(values, count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || values[i] != values[kept - 1])
            values[kept++] = values[i];
    return kept;
}

static int64_t worth_of_hosts(struct packer *packer, const uint64_t *hosts, size_t count)
{
    int64_t sum = 0;
    for (size_t i = 0; i < count && packer; i++)
        sum += packer_host_worth(packer, (uint32_t)hosts[i]);
    return sum;
}

struct packing_loss state_packing_loss(struct state *state, struct rank_refs refs)
{
    struct arena scratch = {0};
    const struct device *devices = state_copy_devices(&scratch, state, refs);
    uint64_t *used =
        NEW_ARRAY(&scratch, uint64_t, refs.count); // hosts, then their racks, and so on
    for (size_t i = 0; i < refs.count; i++)
        used[i] = devices[i].host;
    size_t distinct = keep_distinct(used, refs.count);

    struct packing_loss loss = {.worth = -worth_of_hosts(state->packer, used, distinct)};
    state_unplace_all(state, refs);
    loss.worth += worth_of_hosts(state->packer, used, distinct);
    for (size_t i = 0; i < refs.count; i++)
        state_place(state, refs.items[i], devices[i]);

    const struct cluster *cluster = state->cluster;
    for (size_t climbed = 0; climbed <= cluster->levels.count; climbed++) {
        for (size_t i = 0; i < distinct; i++) {
            loss.open[climbed] += (climbed ? state->open_in_domain : state->open_in_host)[used[i]];
            used[i] = climbed ? cluster->domains.items[used[i]].parent
                              : cluster->hosts.items[used[i]].domain;
        }
        distinct = keep_distinct(used, distinct);
    }
    arena_free(&scratch);
    return loss;
}

int packing_loss_compare(const struct packing_loss *a, const struct packing_loss *b)
{
    if (a->worth != b->worth)
        return a->worth < b->worth ? -1 : 1;
    for (size_t i = 0; i < COUNT_OF(a->open); i++)
        if (a->open[i] != b->open[i])
            return a->open[i] < b->open[i] ? -1 : 1;
    return 0;
}

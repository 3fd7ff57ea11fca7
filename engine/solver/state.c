#include "engine/solver/state.h"

#include <string.h>

#include "engine/score/cost.h"

enum { TASKS_ON_HOST, RANKS_ON_GPU, RANKS_IN_DOMAIN, REPLICAS_IN_DOMAIN };

static const struct job *job_at(const struct state *state, uint32_t job)
{
    return &state->problem->request->jobs.items[job];
}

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
        uint16_t sizes[MAX_GPUS] = {0};
        for (uint32_t i = 0; i < problem->usable[k].count; i++) {
            uint32_t size = ++sizes[problem->cluster->kinds.items[k]
                                        .gpus->island[problem->usable[k].physical[i]]];
            largest = MAX(largest, size);
        }
    }
    return largest;
}

struct state *state_new(struct arena *arena, const struct problem *problem, struct usage *usage,
                        struct packer *room)
{
    struct state *state = NEW(arena, struct state);
    *state =
        (struct state){arena, problem, problem->cluster,
                       usage, room,    .plan = plan_new(arena, problem->request, problem->cluster)};
    state->spread_limit = UINT32_MAX;
    state->crews = crews_new(arena, problem, &state->plan);
    state->tree = tree_new(arena, problem->cluster);
    state->bonds = NEW_ARRAY(arena, struct bond, state->crews.bond_count);
    LIST_EACH (crew, &state->crews)
        for (size_t i = 0; i < (size_t)crew->replicas * crew->ranks; i++)
            state->plan.jobs[crew->owner].devices[i] = NO_DEVICE;
    count_open(state);
    state->largest_island = largest_island(problem);
    return state;
}

static struct tally_key on_gpu(struct seat seat, struct device gpu)
{
    return (struct tally_key){RANKS_ON_GPU, seat.crew->owner, seat.replica,
                              gpu.host * MAX_GPUS + (uint32_t)gpu.physical};
}

static struct gpu_amount gpu_amount(const struct state *state, struct seat seat, struct device gpu)
{
    return plan_gpu_amount(&state->plan, seat.crew->owner, seat.rank,
                           cluster_gpu(state->cluster, gpu));
}

static bool suits(struct state *state, struct seat seat, const struct gpu *gpu)
{
    if (state->asked_crew == seat.crew && state->asked_model == gpu->model &&
        state->asked_has_memory == (gpu->memory != 0) &&
        (state->model_suits || seat.crew->jobs.count == 1))
        return state->model_suits;
    bool suited = problem_gpu_suits(&state->plan, seat.crew->owner, seat.rank, gpu);
    if (seat.rank == 0 || seat.crew->jobs.count == 1) {
        state->asked_crew = seat.crew;
        state->asked_model = gpu->model;
        state->asked_has_memory = gpu->memory != 0;
        state->model_suits = suited;
    }
    return suited;
}

static bool spread_allows(const struct state *state, struct seat seat, uint32_t job,
                          struct device device)
{
    uint32_t domain =
        scope_domain(state->cluster, scope_of(state->cluster, job_at(state, job)->spread), device);
    return tally_get(&state->tally, (struct tally_key){REPLICAS_IN_DOMAIN, job, 0, domain}) <
               MIN(state->problem->jobs[job].spread_limit,
                   job == seat.crew->owner ? state->spread_limit : UINT32_MAX) ||
           tally_get(&state->tally,
                     (struct tally_key){RANKS_IN_DOMAIN, job, seat.replica, domain}) > 0;
}

// All that depends on which of a host's devices it is, bonds aside.
static bool device_allows(struct state *state, struct seat seat, struct device device)
{
    LIST_EACH (job, &seat.crew->ruling) {
        if (seat.rank >= job_at(state, *job)->ranks)
            continue;
        const struct task_class *class = state_class(state, seat, *job);
        if (class->on_cpu != (device.physical == NO_GPU) ||
            (class->pinned_id != ANY_GPU && class->pinned_id != device.logical))
            return false;
        if (job_at(state, *job)->spread.name && !spread_allows(state, seat, *job, device))
            return false;
    }
    if (device.physical == NO_GPU)
        return true;
    return usage_gpu_fits(state->usage, device, gpu_amount(state, seat, device)) &&
           suits(state, seat, cluster_gpu(state->cluster, device)) &&
           !(seat.crew->shares_gpus && tally_get(&state->tally, on_gpu(seat, device)));
}

static uint64_t saturated(unsigned __int128 value)
{
    return value > UINT64_MAX ? UINT64_MAX : (uint64_t)value;
}

// How many groups of `ranks` ranks the host can take, its devices aside. With `ranks` 0, a group
// is the seat alone, which pays for the tasks that it is the first rank of.
static uint32_t host_allows(const struct state *state, struct seat seat, uint32_t ranks,
                            uint32_t host)
{
    unsigned __int128 cpus = 0, memory = 0;
    uint32_t groups = UINT32_MAX;
    LIST_EACH (index, &seat.crew->ruling) {
        const struct job *job = job_at(state, *index);
        if (seat.rank >= job->ranks)
            continue;
        const struct host_set *hosts = &state_class(state, seat, *index)->hosts;
        if (!hosts->all && !host_set_has(hosts, host))
            return 0;
        if (!job->cpus && !job->host_memory && !job->max_tasks_per_host)
            continue;
        uint32_t tasks =
            ranks ? ranks / job->devices_per_task : seat.rank % job->devices_per_task == 0;
        cpus += (unsigned __int128)job->cpus * tasks;
        memory += (unsigned __int128)job->host_memory * tasks;
        if (job->max_tasks_per_host && tasks) {
            uint32_t left =
                job->max_tasks_per_host -
                tally_get(&state->tally, (struct tally_key){TASKS_ON_HOST, *index, 0, host});
            groups = MIN(groups, left / tasks);
        }
    }
    uint32_t by_claim = usage_host_fits(state->usage, host,
                                        (struct host_amount){saturated(cpus), saturated(memory)});
    return MIN(groups, by_claim);
}

bool state_fits(struct state *state, struct seat seat, struct device device)
{
    state->work++;
    LIST_EACH (binding, &seat.crew->bindings) {
        if (!binding_covers(binding, seat.replica, seat.rank))
            continue;
        const struct bond *bond = state_bond(state, binding, seat);
        if (bond->placed && bond->domain != scope_domain(state->cluster, binding->scope, device))
            return false;
    }
    return device_allows(state, seat, device) && host_allows(state, seat, 0, device.host) > 0;
}

static void book_job(struct state *state, struct seat seat, uint32_t index, struct device device,
                     int change)
{
    const struct job *job = job_at(state, index);
    if (job->spread.name) {
        uint32_t domain =
            scope_domain(state->cluster, scope_of(state->cluster, job->spread), device);
        uint32_t ranks =
            tally_add(state->arena, &state->tally,
                      (struct tally_key){RANKS_IN_DOMAIN, index, seat.replica, domain}, change);
        if (ranks == (change > 0))
            tally_add(state->arena, &state->tally,
                      (struct tally_key){REPLICAS_IN_DOMAIN, index, 0, domain}, change);
    }
    if ((!job->cpus && !job->host_memory && !job->max_tasks_per_host) ||
        seat.rank % job->devices_per_task)
        return;
    if (change > 0)
        usage_take_host(state->usage, device.host, plan_host_amount(&state->plan, index), 0);
    else
        usage_return_host(state->usage, device.host, plan_host_amount(&state->plan, index));
    if (job->max_tasks_per_host)
        tally_add(state->arena, &state->tally,
                  (struct tally_key){TASKS_ON_HOST, index, 0, device.host}, change);
}

static void book_gpu(struct state *state, struct seat seat, struct device gpu, int change)
{
    bool was_open = is_open(state, gpu);
    if (change > 0)
        usage_take_gpu(state->usage, gpu, gpu_amount(state, seat, gpu), 0);
    else
        usage_return_gpu(state->usage, gpu, gpu_amount(state, seat, gpu));
    if (seat.crew->shares_gpus)
        tally_add(state->arena, &state->tally, on_gpu(seat, gpu), change);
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

static void book(struct state *state, struct seat seat, struct device device, int change)
{
    LIST_EACH (binding, &seat.crew->bindings) {
        if (!binding_covers(binding, seat.replica, seat.rank))
            continue;
        struct bond *bond = state_bond(state, binding, seat);
        if (!bond->placed)
            *bond = (struct bond){0, scope_domain(state->cluster, binding->scope, device), device};
        bond->placed += (uint32_t)change;
    }
    LIST_EACH (job, &seat.crew->ruling)
        if (seat.rank < job_at(state, *job)->ranks)
            book_job(state, seat, *job, device, change);
    if (device.physical != NO_GPU)
        book_gpu(state, seat, device, change);
}

void state_place(struct state *state, struct seat seat, struct device device)
{
    book(state, seat, device, 1);
    *state_device(state, seat) = device;
}

void state_unplace(struct state *state, struct seat seat)
{
    if (state_is_placed(state, seat))
        book(state, seat, *state_device(state, seat), -1);
    *state_device(state, seat) = NO_DEVICE;
}

bool state_place_replica(struct state *state, struct crew *crew, uint32_t replica,
                         const struct device *devices)
{
    for (struct seat seat = {crew, replica, 0}; seat.rank < crew->ranks; seat.rank++) {
        if (!state_fits(state, seat, devices[seat.rank])) {
            state_unplace_replica(state, crew, replica);
            return false;
        }
        state_place(state, seat, devices[seat.rank]);
    }
    return true;
}

void state_unplace_replica(struct state *state, struct crew *crew, uint32_t replica)
{
    for (uint32_t rank = 0; rank < crew->ranks; rank++)
        state_unplace(state, (struct seat){crew, replica, rank});
}

void state_clear(struct state *state)
{
    LIST_EACH (crew, &state->crews)
        for (uint32_t replica = 0; replica < crew->replicas; replica++)
            state_unplace_replica(state, crew, replica);
}

struct region state_region(const struct state *state, struct seat seat)
{
    struct region region = state->tree.regions[ROOT_DOMAIN];
    LIST_EACH (binding, &seat.crew->bindings)
        if (binding_covers(binding, seat.replica, seat.rank) &&
            state_bond(state, binding, seat)->placed)
            region = region_overlap(region, tree_region(&state->tree, binding->scope,
                                                        state_bond(state, binding, seat)->anchor));
    return region;
}

uint64_t state_replica_cost(const struct state *state, const struct crew *crew, uint32_t replica)
{
    const struct device *devices =
        state->plan.jobs[crew->owner].devices + (size_t)replica * crew->ranks;
    uint64_t cost = 0;
    LIST_EACH (job, &crew->jobs)
        cost += cost_of_replica(state->cluster, job_at(state, *job), devices);
    return cost;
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

struct inquiry state_inquiry(const struct state *state, struct seat seat,
                             const struct blocks *blocks)
{
    const struct partition *islands = blocks_at(blocks, SCOPE_NVLINK);
    bool in_host =
        islands && (blocks != &seat.crew->blocks || seat.crew->reading == NVLINK_IN_HOST);
    uint32_t per_task = job_at(state, seat.crew->owner)->devices_per_task;
    return (struct inquiry){seat, MAX(blocks_size_at(blocks, SCOPE_HOST), per_task),
                            in_host ? blocks_size_at(blocks, SCOPE_NVLINK) : 1, .replicas = 1};
}

// How many of the inquiry's replicas could each put a rank on the GPU.
static uint32_t ranks_on_gpu(const struct state *state, const struct inquiry *inquiry,
                             struct device gpu)
{
    if (inquiry->replicas == 1 || !inquiry->seat.crew->shares_gpus)
        return 1;
    struct gpu_amount amount = gpu_amount(state, inquiry->seat, gpu);
    struct gpu_use use = usage_gpu(state->usage, gpu.host, gpu.physical);
    uint64_t times = MIN(inquiry->replicas, (WHOLE_GPU - use.share) / amount.share);
    return (uint32_t)(amount.memory
                          ? MIN(times, (cluster_gpu(state->cluster, gpu)->memory - use.memory) /
                                           amount.memory)
                          : times);
}

static struct capacity gpu_capacity(struct state *state, const struct inquiry *inquiry,
                                    uint32_t host)
{
    const struct gpu_set *set = cluster_kind(state->cluster, host)->gpus;
    struct capacity in_island[MAX_GPUS], total = {0};
    memset(in_island, 0, set->count * sizeof *in_island);
    uint32_t gpus = 0;
    for (uint32_t i = 0; i < state_usable(state, host).count; i++) {
        struct device gpu = state_gpu(state, host, i);
        if (!is_open(state, gpu) || !device_allows(state, inquiry->seat, gpu))
            continue;
        in_island[set->island[gpu.physical]].ranks += ranks_on_gpu(state, inquiry, gpu);
        in_island[set->island[gpu.physical]].linked++;
        gpus++;
    }
    for (uint32_t i = 0; i < set->count && gpus >= inquiry->per_host; i++) {
        if (in_island[i].linked >= inquiry->per_island)
            total.ranks += in_island[i].ranks / inquiry->per_island * inquiry->per_island;
        total.linked = MAX(total.linked, in_island[i].linked);
    }
    return total;
}

static bool spreads(const struct state *state, const struct crew *crew)
{
    LIST_EACH (job, &crew->ruling)
        if (job_at(state, *job)->spread.name)
            return true;
    return false;
}

struct capacity state_capacity(struct state *state, struct inquiry *inquiry, uint32_t host)
{
    struct seat seat = inquiry->seat;
    struct capacity capacity = {0};
    state->work += 1 + state->open_in_host[host] / 2;
    if (state_on_cpu(state, seat)) {
        capacity.ranks = device_allows(state, seat, state_cpu(host)) ? MAX_RANKS : 0;
    } else if (!state->open_in_host[host]) {
        return capacity;
    } else if (state->usage->hosts[host].gpus || spreads(state, seat.crew)) {
        capacity = gpu_capacity(state, inquiry, host);
    } else if (inquiry->untouched_kind == cluster_kind(state->cluster, host)) {
        capacity = (struct capacity){inquiry->untouched_ranks, inquiry->untouched_linked};
    } else {
        capacity = gpu_capacity(state, inquiry, host);
        inquiry->untouched_kind = cluster_kind(state->cluster, host);
        inquiry->untouched_ranks = capacity.ranks;
        inquiry->untouched_linked = capacity.linked;
    }
    uint32_t groups = capacity.ranks ? host_allows(state, seat, inquiry->per_host, host) : 0;
    capacity.ranks = MIN(groups, capacity.ranks / inquiry->per_host) * inquiry->per_host;
    capacity.linked = MIN(capacity.linked, capacity.ranks);
    return capacity;
}

#include "engine/packing/one_task.h"

#include <string.h>

#include "engine/numa.h"
#include "engine/packing/host_index.h"
#include "engine/score/distance.h"

// A way to place the task on one host.
struct task_choice {
    uint32_t host; // NO_HOST if there is none
    // The distance between any two of its GPUs, which decides the cost, x MAX_GPUS, plus the NUMA
    // nodes that they use beyond one.
    uint32_t distance;
    int64_t loss;
    uint8_t logical[MAX_GPUS];
};

struct task_search {
    const struct host_index *index;
    const struct prices *prices;
    const struct usage *usage;
    const struct problem *problem;
    const struct plan *plan;
    const struct task_class *class;
    uint32_t gpus, share;
    uint32_t least_free; // no smaller one can take a rank
    struct host_amount amount;
    // What the task would take of a type of GPU, once asked. Its share is 0 if it does not suit.
    uint64_t types_asked;
    struct gpu_amount amount_of_type[TYPE_BITS];
    struct task_choice best;
    // A lower bound on the mean distance of the sets that were passed over because their GPUs are
    // not equally far apart.
    uint32_t uneven_distance;
};

// A GPU that the task fits on.
struct fitting_gpu {
    uint8_t logical, physical;
    uint8_t free_after;
};

static struct gpu_amount amount_on(struct task_search *search, const struct host_config *config,
                                   uint32_t physical)
{
    uint32_t type = config->type[physical];
    if (!(search->types_asked >> type & 1) || type == TYPE_BITS - 1) {
        const struct gpu *gpu = &config->gpus->gpus[physical];
        search->types_asked |= UINT64_C(1) << type;
        search->amount_of_type[type] = problem_gpu_suits(search->plan, 0, 0, gpu)
                                           ? plan_gpu_amount(search->plan, 0, 0, gpu)
                                           : (struct gpu_amount){0};
    }
    return search->amount_of_type[type];
}

static uint32_t find_fitting_gpus(struct task_search *search, const struct host_entry *entry,
                                  uint32_t host, struct fitting_gpu *gpus)
{
    const struct host_config *config = entry->host_free.config;
    const struct gpu_list *usable = &search->problem->usable[config->kind];
    int32_t pin = search->class->pinned_id;
    uint32_t count = 0,
             end = pin == ANY_GPU ? usable->count : MIN(usable->count, (uint32_t)pin + 1);
    bool whole_is_known = false;
    for (uint32_t logical = pin == ANY_GPU ? 0 : pin; logical < end; logical++) {
        uint8_t physical = usable->physical[logical];
        uint32_t free_share = entry->free_shares[physical];
        if (free_share < search->least_free || (free_share == WHOLE && whole_is_known))
            continue;
        if (!search->problem->most_on_lesser &&
            problem_is_lesser(search->problem, 0, (struct device){host, physical, 0}))
            continue;
        whole_is_known |= free_share == WHOLE && config->uniform && search->gpus == 1;
        struct gpu_use use = usage_gpu(search->usage, host, physical);
        struct gpu_amount amount = amount_on(search, config, physical);
        if (!amount.share ||
            !usage_gpu_fits(search->usage, (struct device){host, physical, 0}, amount))
            continue;
        use.share += amount.share;
        use.memory += amount.memory;
        gpus[count++] =
            (struct fitting_gpu){(uint8_t)logical, physical,
                                 (uint8_t)free_share_of(use, config->gpus->gpus[physical].memory)};
    }
    return count;
}

static int64_t loss_of(const struct task_search *search, const struct host_entry *entry,
                       struct host_free *after)
{
    after->taken.cpus += search->amount.cpus;
    after->taken.memory += search->amount.memory;
    after->untouched &= !search->gpus && !search->amount.cpus && !search->amount.memory;
    return worth_rounded(entry->worth - host_free_worth(after, search->prices));
}

static bool improves(const struct task_choice *choice, uint32_t distance, int64_t loss)
{
    return choice->host == NO_HOST || distance < choice->distance ||
           (distance == choice->distance && loss < choice->loss);
}

static double gpu_loss(const struct task_search *search, const struct host_entry *entry,
                       const struct fitting_gpu *gpu)
{
    return free_share_loss(search->prices, entry->host_free.config->type[gpu->physical],
                           entry->free_shares[gpu->physical], gpu->free_after);
}

static void choose_one(const struct task_search *search, const struct host_entry *entry,
                       uint32_t host, const struct fitting_gpu *gpus, uint32_t count,
                       struct task_choice *choice)
{
    for (const struct fitting_gpu *gpu = gpus; gpu < gpus + count; gpu++) {
        // A task can give back no more than the host has stranded.
        int64_t least = worth_rounded(gpu_loss(search, entry, gpu) - entry->stranded);
        if (!improves(&search->best, 0, least - 2))
            continue;
        struct host_free after = entry->host_free;
        host_free_resize(&after, search->prices, entry->free_shares, gpu->physical,
                         gpu->free_after);
        int64_t loss = loss_of(search, entry, &after);
        if (improves(choice, 0, loss)) {
            choice->host = host;
            choice->distance = 0;
            choice->loss = loss;
            choice->logical[0] = gpu->logical;
        }
    }
}

// Takes the GPUs whose free shares lose least, out of some that are all `distance` apart.
static void choose_among(const struct task_search *search, const struct host_entry *entry,
                         uint32_t host, const struct fitting_gpu *gpus, uint32_t count,
                         uint32_t distance, struct task_choice *choice)
{
    const struct prices *prices = search->prices;
    double losses[MAX_GPUS];
    for (uint32_t i = 0; i < count; i++)
        losses[i] = gpu_loss(search, entry, &gpus[i]);
    struct host_free after = entry->host_free;
    uint8_t free_shares[MAX_GPUS], logical[MAX_GPUS];
    memcpy(free_shares, entry->free_shares, after.config->gpus->count);
    for (uint32_t i = 0, taken = 0; i < count && taken < search->gpus; i++) {
        uint32_t better = 0;
        for (uint32_t j = 0; j < count; j++)
            better += losses[j] < losses[i] || (losses[j] == losses[i] && j < i);
        if (better < search->gpus) {
            host_free_resize(&after, prices, free_shares, gpus[i].physical, gpus[i].free_after);
            free_shares[gpus[i].physical] = gpus[i].free_after;
            logical[taken++] = gpus[i].logical;
        }
    }
    int64_t loss = loss_of(search, entry, &after);
    if (improves(choice, distance, loss)) {
        choice->host = host;
        choice->distance = distance;
        choice->loss = loss;
        memcpy(choice->logical, logical, search->gpus);
    }
}

// Likewise, but from the fewest NUMA nodes.
static void choose_in_nodes(const struct task_search *search, const struct host_entry *entry,
                            uint32_t host, struct fitting_gpu *gpus, uint32_t count,
                            uint32_t distance, struct task_choice *choice)
{
    const struct host_config *config = entry->host_free.config;
    uint32_t nodes = 1, left = count;
    if (config->has_numa) {
        uint8_t physical[MAX_GPUS] = {0};
        bool kept[MAX_GPUS];
        for (uint32_t i = 0; i < count; i++)
            physical[i] = gpus[i].physical;
        nodes = numa_keep_fewest_nodes(config->gpus, physical, count, search->gpus, kept);
        left = 0;
        for (uint32_t i = 0; i < count; i++)
            if (kept[i])
                gpus[left++] = gpus[i];
    }
    choose_among(search, entry, host, gpus, left, distance * MAX_GPUS + nodes - 1, choice);
}

static void choose_several(struct task_search *search, const struct host_entry *entry,
                           uint32_t host, struct fitting_gpu *gpus, uint32_t count,
                           struct task_choice *choice)
{
    const struct host_config *config = entry->host_free.config;
    if (!config->plain) {
        search->uneven_distance = 0;
        return;
    }
    const uint8_t *island = config->gpus->island;
    bool done[MAX_GPUS] = {0}, some_linked = false;
    for (uint32_t first = 0; first < count; first++) {
        uint32_t own = island[gpus[first].physical], size = 0;
        if (done[own])
            continue;
        done[own] = true;
        struct fitting_gpu linked[MAX_GPUS];
        for (uint32_t i = first; i < count; i++)
            if (island[gpus[i].physical] == own)
                linked[size++] = gpus[i];
        some_linked |= size > 1;
        if (size >= search->gpus)
            choose_in_nodes(search, entry, host, linked, size, DISTANCE_NVLINK, choice);
    }
    if (!some_linked)
        choose_in_nodes(search, entry, host, gpus, count, config->apart, choice);
    else if (choice->host == NO_HOST)
        search->uneven_distance = MIN(search->uneven_distance, DISTANCE_NVLINK + 1);
}

// The best choice of the host's GPUs; false if there is none, or none that could be the best of
// all.
static bool choose(struct task_search *search, const struct host_entry *entry, uint32_t host,
                   struct task_choice *choice)
{
    choice->host = NO_HOST;
    if (!search->gpus) {
        struct host_free after = entry->host_free;
        choice->host = host;
        choice->distance = 0;
        choice->loss = loss_of(search, entry, &after);
        return true;
    }
    struct fitting_gpu gpus[MAX_GPUS];
    uint32_t count = find_fitting_gpus(search, entry, host, gpus);
    if (search->gpus == 1)
        choose_one(search, entry, host, gpus, count, choice);
    else if (count >= search->gpus)
        choose_several(search, entry, host, gpus, count, choice);
    return choice->host != NO_HOST;
}

static bool takes_nothing(const struct task_search *search)
{
    return !search->gpus && !search->amount.cpus && !search->amount.memory;
}

// Of two hosts that lose the same: whether `a` lies in fuller domains, or else comes first.
static bool comes_before(const struct task_search *search, uint32_t a, uint32_t b)
{
    const struct cluster *cluster = search->usage->cluster;
    const struct domain_free *domains = search->index->domains;
    for (uint32_t p = cluster->hosts.items[a].domain, q = cluster->hosts.items[b].domain;
         p != q && !takes_nothing(search);
         p = cluster->domains.items[p].parent, q = cluster->domains.items[q].parent)
        if (domains[p].free != domains[q].free)
            return domains[p].free < domains[q].free;
    return a < b;
}

static bool beats_best(const struct task_search *search, uint32_t host, uint32_t distance,
                       int64_t loss)
{
    const struct task_choice *best = &search->best;
    return improves(best, distance, loss) || (distance == best->distance && loss == best->loss &&
                                              comes_before(search, host, best->host));
}

static void offer(struct task_search *search, const struct task_choice *choice, uint32_t host,
                  int64_t loss)
{
    struct task_choice *best = &search->best;
    if (beats_best(search, host, choice->distance, loss) &&
        usage_host_fits(search->usage, host, search->amount)) {
        best->host = host;
        best->distance = choice->distance;
        best->loss = loss;
        memcpy(best->logical, choice->logical, search->gpus);
    }
}

static bool is_allowed(const struct task_search *search, uint32_t host)
{
    return search->class->hosts.all || host_set_has(&search->class->hosts, host);
}

static void search_touched(struct task_search *search)
{
    const uint64_t *words = search->index->buckets[bucket_of(search->share)];
    uint32_t whole = search->share == WHOLE_GPU ? search->gpus : 0;
    double cpus = (double)search->amount.cpus, memory = (double)search->amount.memory;
    struct task_choice choice;
    for (uint32_t first = 0; first < search->usage->cluster->hosts.count; first += 64) {
        for (uint64_t bits = words[first / 64]; bits; bits &= bits - 1) {
            uint32_t host = first + __builtin_ctzll(bits);
            const struct host_entry *entry = search->index->of_host[host];
            if (entry->largest_share >= search->share && entry->host_free.whole >= whole &&
                entry->spare.cpus >= cpus && entry->spare.memory >= memory &&
                is_allowed(search, host) && choose(search, entry, host, &choice))
                offer(search, &choice, host, choice.loss);
        }
    }
}

// What is lost by being the first to take anything in the domains that a host lies in.
static int64_t domain_loss(const struct task_search *search, uint32_t host)
{
    uint32_t broken = 0, domain = search->usage->cluster->hosts.items[host].domain;
    for (; domain != ROOT_DOMAIN && !search->index->domains[domain].touched; broken++)
        domain = search->usage->cluster->domains.items[domain].parent;
    if (takes_nothing(search))
        return 0;
    return broken * worth_rounded(search->prices->uncertainty * COHESION_DOMAIN / COHESION_UNIT);
}

// The first untouched host that the task may use in one of a configuration's runs, or NO_HOST.
static uint32_t first_untouched(const struct task_search *search, const struct host_config *config,
                                size_t run)
{
    const uint32_t *host = config->hosts.items + (run ? config->run_ends.items[run - 1] : 0);
    const uint32_t *end = config->hosts.items + config->run_ends.items[run];
    const struct domain_free *domain =
        &search->index->domains[search->usage->cluster->hosts.items[*host].domain];
    for (; host < end && domain->touched < domain->hosts; host++)
        if (!host_index_touched(search->index, *host) && is_allowed(search, *host))
            return *host;
    return NO_HOST;
}

// Not compared with the best so far, so that the result holds for later tasks too.
static bool choose_untouched(struct task_search *search, uint32_t host, struct task_choice *choice)
{
    if (!usage_host_fits(search->usage, host, search->amount))
        return false;
    union {
        struct host_entry entry;
        uint8_t space[sizeof(struct host_entry) + MAX_GPUS];
    } example;
    host_entry_fill(&example.entry, search->index, host);
    uint32_t best_host = search->best.host;
    search->best.host = NO_HOST;
    bool found = choose(search, &example.entry, host, choice);
    search->best.host = best_host;
    return found;
}

// Untouched hosts of one configuration differ only in where they lie, so one choice serves all.
static void search_untouched(struct task_search *search, const struct host_config *config,
                             struct untouched_memo *memo)
{
    uint32_t size = search->problem->size, pricing = search->index->pricing;
    bool lesser = search->problem->most_on_lesser;
    bool is_known =
        size && memo->size == size && memo->pricing == pricing && memo->may_take_lesser == lesser;
    struct task_choice choice;
    choice.host = NO_HOST;
    for (size_t run = 0; run < config->run_ends.count; run++) {
        if (is_known && !improves(&search->best, memo->distance, memo->loss - 1))
            return;
        uint32_t host = first_untouched(search, config, run);
        if (host == NO_HOST)
            continue;
        int64_t for_domains = domain_loss(search, host);
        if (is_known && !beats_best(search, host, memo->distance, memo->loss + for_domains))
            continue;
        if (choice.host == NO_HOST && !choose_untouched(search, host, &choice))
            return;
        *memo = (struct untouched_memo){size, pricing, lesser, choice.distance, choice.loss};
        is_known = true;
        offer(search, &choice, host, choice.loss + for_domains);
    }
}

bool one_task_applies(const struct problem *problem)
{
    const struct request *request = problem->request;
    const struct job *job = request->jobs.items;
    if (request->jobs.count != 1 || job->replicas != 1 || job->tasks != 1 ||
        job->devices_per_task > MAX_GPUS || request->within.name || job->within.name)
        return false;
    LIST_EACH (mesh, &job->meshes)
        for (uint32_t axis = 0; axis < mesh->axis_count; axis++)
            if (mesh->axes[axis].within.name)
                return false;
    return true;
}

enum packer_answer one_task_place(struct host_index *index, const struct problem *problem,
                                  struct plan *plan)
{
    const struct job *job = problem->request->jobs.items;
    struct task_search search = {index,
                                 index->prices,
                                 index->usage,
                                 problem,
                                 plan,
                                 .class = problem_class(problem, 0, 0, 0),
                                 .amount = plan_host_amount(plan, 0),
                                 .best.host = NO_HOST,
                                 .uneven_distance = UINT32_MAX};
    if (!search.class->on_cpu) {
        search.gpus = job->devices_per_task;
        struct gpu_amount amount = plan_gpu_amount(plan, 0, 0, &GPU_UNKNOWN);
        search.share = amount.share;
        search.least_free = amount.memory ? 0 : MAX(amount.share * WHOLE / WHOLE_GPU, 1) - 1;
    }

    search_touched(&search);
    struct untouched_memo *memos = host_index_memos(index, problem->size);
    for (uint32_t b = 0; b < index->catalog->configs.count; b++)
        if (index->untouched_of_config[b])
            search_untouched(&search, &index->catalog->configs.items[b], &memos[b]);

    const struct task_choice *best = &search.best;
    if (best->host == NO_HOST)
        return search.uneven_distance == UINT32_MAX ? PACKER_FULL : PACKER_DOES_NOT_APPLY;
    if (best->distance / MAX_GPUS >= search.uneven_distance)
        return PACKER_DOES_NOT_APPLY;
    const struct gpu_list *usable =
        &problem->usable[problem->cluster->hosts.items[best->host].kind];
    for (uint32_t rank = 0; rank < job->ranks; rank++) {
        uint8_t logical = search.gpus ? best->logical[rank] : 0;
        int16_t physical = search.gpus ? usable->physical[logical] : NO_GPU;
        plan->jobs[0].devices[rank] = (struct device){best->host, physical, logical};
    }
    return PACKER_PLACED;
}

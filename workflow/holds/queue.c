#include "workflow/holds/queue.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool needs_more_than_local_gpus(const struct problem *problem)
{
    LIST_EACH (job, &problem->request->jobs)
        if (job->cpus || job->host_memory)
            return true;
    return problem->cluster->hosts.count > 1 || problem->cluster->local_host == NO_HOST;
}

static const char *queue_name(struct arena *arena, const char *store_path)
{
    char *real = realpath(store_path, NULL);
    const char *path = real ? real : store_path;
    const char *name = text_format(arena, "%" PRIx64, hash_bytes(path, strlen(path)));
    free(real);
    return name;
}

// With `usage`, a rank must also fit beside what that has. A job's last rank has its least shards.
static bool could_use(const struct problem *problem, const struct plan *blank, struct device gpu,
                      const struct usage *usage)
{
    const struct gpu *described = cluster_gpu(problem->cluster, gpu);
    for (uint32_t job = 0; job < problem->request->jobs.count; job++)
        LIST_EACH (class, &problem->jobs[job].classes)
            if (!class->on_cpu && host_set_has(&class->hosts, gpu.host) &&
                (class->pinned_id == ANY_GPU || class->pinned_id == gpu.logical) &&
                (problem->most_on_lesser || !problem_is_lesser(problem, job, gpu)) &&
                problem_gpu_suits(blank, job, 0, described) &&
                (!usage ||
                 usage_gpu_fits(usage, gpu,
                                plan_gpu_amount(blank, job,
                                                problem->request->jobs.items[job].ranks - 1,
                                                described))))
                return true;
    return false;
}

struct lease queue_entry_of(struct arena *arena, const struct problem *problem,
                            const char *store_path)
{
    const struct cluster *cluster = problem->cluster;
    struct lease entry = {.name = problem->request->name, .waiting = true};
    if (needs_more_than_local_gpus(problem))
        entry.queue = queue_name(arena, store_path);
    for (uint32_t i = 0; i < problem->request->jobs.count; i++) {
        const struct job *job = &problem->request->jobs.items[i];
        if (!problem->jobs[i].all_on_cpu && job->colocate_with == NO_JOB)
            entry.place.wanted_shares += (int64_t)job->replicas * job->ranks * job_share(job);
    }
    if (cluster->local_host == NO_HOST)
        return entry;

    struct plan blank = plan_new(arena, problem->request, cluster);
    struct gpu_list usable = problem->usable[cluster->hosts.items[cluster->local_host].kind];
    for (uint32_t id = 0; id < usable.count; id++) {
        struct device gpu = {cluster->local_host, usable.physical[id], (uint16_t)id};
        if (could_use(problem, &blank, gpu, NULL))
            LIST_ADD(arena, &entry.gpus, leased_gpu_of(cluster, gpu));
    }
    return entry;
}

// A GPU that is blocked or wholly taken is no use to anyone, so there is no need to cede it.
void queue_entry_cede(struct arena *arena, struct lease *entry, const struct problem *problem,
                      const struct usage *endless)
{
    const struct cluster *cluster = problem->cluster;
    if (!entry->gpus.count)
        return;
    struct plan blank = plan_new(arena, problem->request, cluster);
    struct gpu_list usable = problem_usable(problem, cluster->local_host);
    LIST_EACH (leased, &entry->gpus) {
        for (uint32_t id = 0; id < usable.count; id++) {
            struct device gpu = {cluster->local_host, usable.physical[id], (uint16_t)id};
            struct gpu_use use = usage_gpu(endless, gpu.host, gpu.physical);
            if (gpu.physical == leased->device.physical && !use.block && use.share < WHOLE_GPU)
                leased->is_ceded = !could_use(problem, &blank, gpu, endless);
        }
    }
}

// Both are this machine's, whatever each run calls it.
static bool is_same_gpu(struct device_ref own, struct device_ref other)
{
    other.host = own.host;
    return device_ref_same(own, other);
}

static bool keeps_gpu(const struct lease *earlier, const struct leased_gpu *gpu)
{
    LIST_EACH (wanted, &earlier->gpus)
        if (is_same_gpu(gpu->device, wanted->device))
            return !wanted->is_ceded && !earlier->place.is_stuck;
    return false;
}

static bool keeps_queue(const struct lease *earlier, const struct lease *entry)
{
    return entry->queue && !earlier->place.is_stuck && text_equal(entry->queue, earlier->queue);
}

static bool keeps_any(const struct lease *earlier, const struct lease *entry)
{
    LIST_EACH (gpu, &entry->gpus)
        if (keeps_gpu(earlier, gpu))
            return true;
    return keeps_queue(earlier, entry);
}

bool queue_start_moves_back(const struct lease *waited, const struct lease *started,
                            const struct lease *entry)
{
    struct lease taken = {.gpus = started->gpus, .queue = waited->queue};
    return text_equal(waited->user, entry->user) && waited->since < entry->since &&
           keeps_any(&taken, entry);
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_arrival(const void *left, const void *right)
{
    const struct lease *a = left, *b = right;
    return a->since != b->since ? compare(a->since, b->since)
                                : strcmp(a->run_identity, b->run_identity);
}

static int by_turn(const void *left, const void *right)
{
    const struct lease *a = left, *b = right;
    return a->place.turn != b->place.turn ? compare(a->place.turn, b->place.turn)
                                          : by_arrival(a, b);
}

static void sort(struct leases *entries, int (*order)(const void *, const void *))
{
    if (entries->count)
        qsort(entries->items, entries->count, sizeof *entries->items, order);
}

// Two runs that each need two machines would wait for ever if each were first on one. So they swap
// places until they stand in their order of arrival, which is the same everywhere.
static void order_spanning(struct arena *arena, struct leases *entries)
{
    struct leases spanning = {0};
    LIST_EACH (entry, entries)
        if (entry->place.spans)
            LIST_ADD(arena, &spanning, *entry);
    sort(&spanning, by_arrival);
    size_t next = 0;
    LIST_EACH (entry, entries)
        if (entry->place.spans && next < spanning.count)
            *entry = spanning.items[next++];
}

// A run's turn never comes before that of its user's earlier run which wants the same.
static void sort_by_turn(struct arena *arena, struct leases *entries)
{
    sort(entries, by_arrival);
    LIST_EACH (entry, entries) {
        entry->place.turn = MAX(entry->place.turn, entry->since);
        for (const struct lease *earlier = entries->items; earlier < entry; earlier++)
            if (earlier->place.turn > entry->place.turn && text_equal(earlier->user, entry->user) &&
                keeps_any(earlier, entry))
                entry->place.turn = earlier->place.turn;
    }
    sort(entries, by_turn);
    order_spanning(arena, entries);
}

struct leases queue_sorted(struct arena *arena, const struct leases *leases)
{
    struct leases entries = {0};
    LIST_EACH (lease, leases)
        if (lease->waiting)
            LIST_ADD(arena, &entries, *lease);
    sort_by_turn(arena, &entries);
    return entries;
}

// Each user's first run, in the order of their turns; then each user's second, and so on.
static void add_rounds(struct arena *arena, const struct leases *sorted, bool are_passed,
                       struct leases *ordered)
{
    struct map index = {0};
    struct leases *users = NEW_ARRAY(arena, struct leases, sorted->count);
    size_t user_count = 0, rounds = 0;
    LIST_EACH (entry, sorted) {
        if ((entry->place.is_stuck || entry->place.is_suspended) != are_passed)
            continue;
        uint32_t user = map_add(arena, &index, entry->user, strlen(entry->user), user_count);
        user_count += user == user_count;
        LIST_ADD(arena, &users[user], *entry);
        rounds = MAX(rounds, users[user].count);
    }
    for (size_t round = 0; round < rounds; round++)
        for (const struct leases *user = users; user < users + user_count; user++)
            if (round < user->count)
                LIST_ADD(arena, ordered, user->items[round]);
}

struct leases queue_alternate(struct arena *arena, const struct leases *sorted)
{
    struct leases ordered = {0};
    add_rounds(arena, sorted, false, &ordered);
    add_rounds(arena, sorted, true, &ordered);
    return ordered;
}

// The nearest keepers serve, since only when those have gone can the entry's turn be near.
bool queue_shuts_out(struct arena *arena, const struct leases *sorted, const struct lease *entry,
                     struct leases *keepers)
{
    if (entry->place.has_held_plan)
        return false;
    bool *is_kept = NEW_ARRAY(arena, bool, entry->gpus.count);
    size_t left = entry->gpus.count;
    for (size_t i = entry - sorted->items; i-- > 0;) {
        const struct lease *earlier = &sorted->items[i];
        size_t before = left;
        for (size_t gpu = 0; !entry->queue && gpu < entry->gpus.count; gpu++) {
            if (!is_kept[gpu] && keeps_gpu(earlier, &entry->gpus.items[gpu])) {
                is_kept[gpu] = true;
                left--;
            }
        }
        if (left == before && !keeps_queue(earlier, entry))
            continue;
        if (keepers)
            LIST_ADD(arena, keepers, *earlier);
        if (entry->queue || !left)
            return true;
    }
    return false;
}

// Blocks the GPUs that both entries name, and tells whether there were any.
static bool yield_gpus(const struct lease *own, const struct lease *earlier,
                       const struct rank_map *kept, struct usage *usage)
{
    bool yielded = false;
    LIST_EACH (gpu, &own->gpus) {
        if (keeps_gpu(earlier, gpu) && !(kept && rank_map_has(kept, gpu->device))) {
            usage_block(usage, cluster_find_device(usage->cluster, gpu->device), BLOCK_QUEUED);
            yielded = true;
        }
    }
    return yielded;
}

// `own` among the others in the queue. A run that has GPUs may still have its place in its store's.
static struct leases queue_with(struct arena *arena, const struct leases *leases, struct lease own)
{
    struct leases entries = {0};
    LIST_EACH (lease, leases) {
        if (text_equal(lease->run_identity, own.run_identity))
            own.place.turn = MAX(own.place.turn, lease->place.turn);
        else if (lease->waiting || lease->queue)
            LIST_ADD(arena, &entries, *lease);
    }
    if (entries.count)
        LIST_ADD(arena, &entries, own);
    sort_by_turn(arena, &entries);
    return entries;
}

// Each other user has a turn for each of this user's earlier runs, and one more if theirs is next.
static size_t count_ahead(const struct leases *sorted, const struct lease *own)
{
    const struct lease *first_own = own;
    size_t own_runs = 0, count = 0;
    for (const struct lease *entry = own; entry-- > sorted->items;) {
        if (text_equal(entry->user, own->user) && keeps_any(entry, own)) {
            own_runs += 1 + entry->place.behind;
            first_own = entry;
        }
    }
    LIST_EACH (entry, sorted)
        if (entry != own && !text_equal(entry->user, own->user) && keeps_any(entry, own))
            count += MIN(1 + entry->place.behind, own_runs + (entry < first_own));
    return own_runs + count;
}

struct queue_position queue_yield(const struct lease *entry, const struct rank_map *kept,
                                  const struct leases *leases, struct usage *usage)
{
    struct lease own = *entry;
    own.since = own.since ? own.since : INT64_MAX;
    own.run_identity = own.run_identity ? own.run_identity : "";
    struct leases sorted = queue_with(usage->arena, leases, own);
    struct queue_position position = {0};
    LIST_EACH (earlier, &sorted) {
        if (text_equal(earlier->run_identity, own.run_identity)) {
            position.runs_ahead = position.first ? count_ahead(&sorted, earlier) : 0;
            break;
        }
        bool same_queue = !kept && keeps_queue(earlier, entry);
        bool yielded = earlier->waiting && yield_gpus(entry, earlier, kept, usage);
        if (!position.first && (yielded || same_queue))
            position.first = earlier;
        position.must_wait |= same_queue;
    }
    return position;
}

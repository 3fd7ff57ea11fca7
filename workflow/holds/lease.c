#include "workflow/holds/lease.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "store/holds.h"
#include "workflow/holds/liveness.h"

struct own_lease {
    struct arena *arena;
    const char *path, *store_path;
    int file, lock; // -1 while there is none
    bool will_wait;
    struct lease lease;
    const struct problem *problem; // of the solve in progress
    size_t runs_ahead;
    LIST(struct device) avoided;
};

static struct own_lease *join_run(struct arena *arena, const char *mark, const char *suffix)
{
    run_mark_wear(mark);
    struct own_lease *own_lease = NEW(arena, struct own_lease);
    *own_lease = (struct own_lease){.arena = arena, .file = -1, .lock = -1, .lease.mark = mark};
    own_lease->path =
        text_format(arena, "%s/%s%s", run_folder(), run_file_name(arena, mark), suffix);
    return own_lease;
}

struct own_lease *own_lease_new(const struct context *context, bool will_wait, struct error *error)
{
    const char *mark = run_mark_new(context->arena, error);
    if (!mark)
        return NULL;
    struct own_lease *own_lease = join_run(context->arena, mark, "");
    own_lease->will_wait = will_wait;
    own_lease->store_path = context->store_path;
    return own_lease;
}

struct own_lease *own_lease_for_agent(struct arena *arena, const char *mark)
{
    return join_run(arena, mark, text_format(arena, "-%d", getpid()));
}

static void unlock(struct own_lease *own_lease)
{
    if (own_lease->lock >= 0)
        close(own_lease->lock);
    own_lease->lock = -1;
}

static void remove_file(struct own_lease *own_lease)
{
    if (own_lease->file >= 0) {
        unlink(own_lease->path);
        close(own_lease->file);
    }
    own_lease->file = -1;
}

void own_lease_close(struct own_lease *own_lease)
{
    remove_file(own_lease);
    unlock(own_lease);
}

const char *own_lease_mark(const struct own_lease *own_lease)
{
    return own_lease->lease.mark;
}

const struct lease *own_lease_claim(const struct own_lease *own_lease)
{
    return &own_lease->lease;
}

size_t own_lease_runs_ahead(const struct own_lease *own_lease)
{
    return own_lease->runs_ahead;
}

void own_lease_avoid(struct own_lease *own_lease, struct device device)
{
    LIST_ADD(own_lease->arena, &own_lease->avoided, device);
}

void own_lease_forgive(struct own_lease *own_lease)
{
    own_lease->avoided.count = 0;
}

static bool file_was_removed(const struct own_lease *own_lease)
{
    struct stat status;
    return own_lease->file >= 0 && fstat(own_lease->file, &status) == 0 && status.st_nlink == 0;
}

static bool publish(struct own_lease *own_lease, const struct lease *lease, struct error *error)
{
    if (file_was_removed(own_lease)) {
        int file = lease_file_create(own_lease->path, error);
        if (file < 0)
            return false;
        close(own_lease->file);
        own_lease->file = file;
    }
    if (own_lease->file < 0)
        own_lease->file = lease_file_create(own_lease->path, error);
    if (own_lease->file < 0 || !lease_file_write(own_lease->arena, own_lease->file, lease, error))
        return false;
    own_lease->lease = *lease;
    return true;
}

// This needs no lock, since to readers a file that is not whole yet is one that is still missing.
void own_lease_renew(struct own_lease *own_lease)
{
    struct arena scratch = {0};
    if (file_was_removed(own_lease))
        publish(own_lease, &own_lease->lease, &(struct error){.arena = &scratch});
    else if (own_lease->file >= 0)
        futimens(own_lease->file, NULL);
    arena_free(&scratch);
}

// The queue. A run that waits names the GPUs of this machine that it could use, and later runs
// leave those alone. If it needs anything else that can run out, it also names its store, and later
// runs of that store with such needs are refused until it has left the queue.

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

static bool could_use(const struct problem *problem, const struct plan *blank, struct device gpu)
{
    for (uint32_t job = 0; job < problem->request->jobs.count; job++)
        LIST_EACH (class, &problem->jobs[job].classes)
            if (!class->on_cpu && host_set_has(&class->hosts, gpu.host) &&
                (class->pinned_id == ANY_GPU || class->pinned_id == gpu.logical) &&
                problem_gpu_suits(blank, job, 0, cluster_gpu(problem->cluster, gpu)))
                return true;
    return false;
}

static struct lease ticket_of(struct arena *arena, const struct own_lease *own_lease)
{
    const struct problem *problem = own_lease->problem;
    const struct cluster *cluster = problem->cluster;
    struct lease ticket = {.mark = own_lease->lease.mark,
                           .name = problem->request->name,
                           .since = own_lease->lease.since,
                           .waiting = true};
    if (needs_more_than_local_gpus(problem))
        ticket.queue = queue_name(arena, own_lease->store_path);
    if (cluster->local_host == NO_HOST)
        return ticket;

    struct plan blank = plan_new(arena, problem->request, cluster);
    struct gpu_list usable = problem->usable[cluster->hosts.items[cluster->local_host].kind];
    for (uint32_t id = 0; id < usable.count; id++) {
        struct device gpu = {cluster->local_host, usable.physical[id], (uint16_t)id};
        if (could_use(problem, &blank, gpu))
            LIST_ADD(arena, &ticket.gpus,
                     (struct leased_gpu){.device = cluster_device_ref(cluster, gpu)});
    }
    return ticket;
}

static bool same_gpu(struct device_ref a, struct device_ref b)
{
    return a.uuid && b.uuid ? text_equal(a.uuid, b.uuid)
                            : a.physical == b.physical && text_equal(a.host, b.host);
}

static bool rank_map_has(const struct rank_map *rank_map, struct device_ref gpu)
{
    LIST_EACH (job, rank_map)
        for (size_t i = 0; i < (size_t)job->replicas * job->ranks; i++)
            if (same_gpu(job->devices[i], gpu))
                return true;
    return false;
}

// Blocks the GPUs that both tickets name, and tells whether there were any.
static bool yield_gpus(const struct lease *own, const struct lease *earlier,
                       const struct rank_map *previous, struct usage *usage)
{
    bool yielded = false;
    LIST_EACH (gpu, &own->gpus)
        LIST_EACH (wanted, &earlier->gpus)
            if (same_gpu(gpu->device, wanted->device) &&
                !(previous && rank_map_has(previous, gpu->device))) {
                usage_block(usage, cluster_find_device(usage->cluster, gpu->device), BLOCK_BUSY);
                yielded = true;
            }
    return yielded;
}

// False if this run may not try at all.
static bool yield_to_queue(struct arena *arena, struct own_lease *own_lease,
                           const struct leases *leases, const struct rank_map *previous,
                           struct usage *usage)
{
    struct lease own = {0};
    bool may_try = true;
    own_lease->runs_ahead = 0;
    LIST_EACH (lease, leases) {
        if (!(lease->waiting || lease->queue) || lease->since >= own_lease->lease.since)
            continue;
        if (!own.waiting)
            own = ticket_of(arena, own_lease);
        bool same_queue = own.queue && !previous && text_equal(own.queue, lease->queue);
        bool yielded = lease->waiting && yield_gpus(&own, lease, previous, usage);
        own_lease->runs_ahead += yielded || same_queue;
        may_try &= !same_queue;
    }
    return may_try;
}

static void add_holds(const struct leases *leases, const char *own_mark, struct store *store,
                      struct usage *usage)
{
    LIST_EACH (lease, leases) {
        if (lease->waiting || !lease->gpus.count || text_equal(lease->mark, own_mark) ||
            (store && store_answers_for_run(store, lease->mark)))
            continue;
        LIST_EACH (gpu, &lease->gpus) {
            struct device device = cluster_find_device(usage->cluster, gpu->device);
            if (device.host != NO_HOST)
                usage_take_gpu(usage, device, gpu->amount, 0);
        }
    }
}

// Later than every run that is here already, even if the clock was set back.
static int64_t arrival_time(const struct leases *leases)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t latest = leases->count ? leases->items[leases->count - 1].since : 0;
    return MAX(now.tv_sec * INT64_C(1000000000) + now.tv_nsec, MIN(latest, INT64_MAX - 1) + 1);
}

bool leases_begin(struct arena *arena, struct own_lease *own_lease, struct store *store,
                  const struct problem *problem, const struct rank_map *previous,
                  struct usage *usage, struct error *error)
{
    struct leases leases;
    if (own_lease)
        unlock(own_lease);
    if (own_lease ? !leases_lock(arena, &own_lease->lock, &leases, error)
                  : !leases_read(arena, &leases, error))
        return false;
    add_holds(&leases, own_lease ? own_lease->lease.mark : NULL, store, usage);
    if (!own_lease)
        return true;

    own_lease->problem = problem;
    if (!own_lease->lease.since)
        own_lease->lease.since = arrival_time(&leases);
    LIST_EACH (device, &own_lease->avoided)
        usage_block(usage, *device, BLOCK_BUSY);

    if (yield_to_queue(arena, own_lease, &leases, previous, usage))
        return true;
    return leases_end(own_lease, NULL, error) &&
           error_fail(error, STATUS_NO_PLAN, "it is not this run's turn");
}

struct lease *leases_of_plan(struct arena *arena, const struct plan *plan)
{
    const struct cluster *cluster = plan->cluster;
    struct usage *taken = usage_new(arena, cluster);
    plan_hold(plan, taken, 0);
    struct lease *leases = NEW_ARRAY(arena, struct lease, cluster->hosts.count);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        const struct gpu_use *uses = taken->hosts[host].gpus;
        for (uint32_t i = 0; uses && i < cluster_kind(cluster, host)->gpus->count; i++) {
            struct device gpu = {host, (int16_t)i, 0};
            if (uses[i].share)
                LIST_ADD(arena, &leases[host].gpus,
                         (struct leased_gpu){cluster_device_ref(cluster, gpu),
                                             {uses[i].share, uses[i].memory},
                                             cluster_gpu(cluster, gpu)->memory});
        }
    }
    return leases;
}

bool leases_end(struct own_lease *own_lease, const struct plan *plan, struct error *error)
{
    if (!own_lease || own_lease->lock < 0)
        return true;
    bool ok = true;
    if (plan) {
        struct lease lease = {0};
        if (plan->cluster->local_host != NO_HOST)
            lease = leases_of_plan(own_lease->arena, plan)[plan->cluster->local_host];
        lease.mark = own_lease->lease.mark;
        lease.since = own_lease->lease.since;
        lease.name = plan->request->name;
        lease.queue = own_lease->lease.queue;
        ok = publish(own_lease, &lease, error);
    } else if (!own_lease->will_wait) {
        remove_file(own_lease);
    } else if (!own_lease->lease.waiting) {
        struct lease ticket = ticket_of(own_lease->arena, own_lease);
        ok = publish(own_lease, &ticket, error);
    } else {
        own_lease_renew(own_lease);
    }
    unlock(own_lease);
    return ok;
}

bool own_lease_leave_queue(struct own_lease *own_lease, struct error *error)
{
    if (!own_lease || !own_lease->lease.queue)
        return true;
    struct lease lease = own_lease->lease;
    lease.queue = NULL;
    bool ok = leases_lock(own_lease->arena, &own_lease->lock, &(struct leases){0}, error) &&
              publish(own_lease, &lease, error);
    unlock(own_lease);
    return ok;
}

// Binding without listening takes the port for an instant, and lets nobody connect.
static bool port_is_free(uint16_t port)
{
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return true;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    bool bound = bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    return bound;
}

static bool ports_are_free(struct arena *arena, const struct lease *wanted,
                           const struct leases *others, struct error *error)
{
    uint64_t *claimed = NEW_ARRAY(arena, uint64_t, (UINT16_MAX + 1) / 64);
    LIST_EACH (other, others)
        LIST_EACH (port, &other->ports)
            if (!text_equal(other->mark, wanted->mark))
                claimed[*port / 64] |= UINT64_C(1) << *port % 64;
    LIST_EACH (port, &wanted->ports)
        if ((claimed[*port / 64] >> *port % 64 & 1) || !port_is_free(*port))
            return error_fail(error, STATUS_SYSTEM, "port %u is in use", *port);
    return true;
}

static bool gpu_is_free(const struct leased_gpu *wanted, const char *mark,
                        const struct leases *others, struct error *error)
{
    struct gpu_amount total = wanted->amount;
    LIST_EACH (other, others)
        LIST_EACH (gpu, &other->gpus) {
            if (other->waiting || text_equal(other->mark, mark) ||
                !same_gpu(gpu->device, wanted->device))
                continue;
            total.share += gpu->amount.share;
            total.memory += gpu->amount.memory;
            if (total.share > WHOLE_GPU || (wanted->memory && total.memory > wanted->memory))
                return error_fail(error, STATUS_NO_PLAN, "GPU %d is claimed by %s's run \"%s\"",
                                  wanted->device.physical, other->user, other->name);
        }
    return true;
}

enum lease_answer own_lease_take(struct own_lease *own_lease, const struct lease *wanted,
                                 int32_t *physical, struct error *error)
{
    struct leases others;
    if (!leases_lock(own_lease->arena, &own_lease->lock, &others, error))
        return LEASE_FAILED;
    enum lease_answer answer = LEASE_GRANTED;
    // The leader's own GPUs were granted by the solve, which knows what its store has released.
    bool check_gpus = !own_lease->problem;
    LIST_EACH (gpu, &wanted->gpus)
        if (check_gpus && !gpu_is_free(gpu, wanted->mark, &others, error)) {
            answer = LEASE_GPU_TAKEN;
            *physical = gpu->device.physical;
        }
    if (answer == LEASE_GRANTED && !ports_are_free(own_lease->arena, wanted, &others, error))
        answer = LEASE_PORT_TAKEN;
    if (answer == LEASE_GRANTED && !publish(own_lease, wanted, error))
        answer = LEASE_FAILED;
    unlock(own_lease);
    return answer;
}

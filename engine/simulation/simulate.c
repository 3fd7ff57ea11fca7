#include "engine/simulation/simulate.h"

#include <string.h>

#include "engine/simulation/event_queue.h"
#include "engine/simulation/metrics.h"
#include "engine/solver/solve.h"

// A trace can have as many sizes as jobs, so only this many keep their problem.
enum { MAX_PROBLEMS = 2048 };

// What is known of one of the trace's sizes.
struct size_state {
    const struct problem *problem; // valid only in `generation`
    uint32_t generation;
    enum { FIT_UNKNOWN, FIT_POSSIBLE, FIT_NEVER } fit;
    size_t refused_at;            // `releases` when it last did not fit
    LIST(struct device *) spares; // arrays that finished jobs no longer need
};

// A cluster's state, and the policy that follows it.
struct simulated_cluster {
    struct usage *usage;
    struct packer *packer;
};

struct replay {
    struct arena *arena;
    const struct trace *trace;
    const struct simulate_options *options;
    struct simulation *result;
    struct simulated_cluster live, empty;
    struct metrics *metrics;
    uint64_t free; // in thousandths of a GPU

    struct size_state *sizes;
    struct arena problems, scratch;
    uint32_t generation, problem_count;

    int64_t now;
    struct event_queue arrivals, departures;
    uint32_t *queue; // those from `served` to `queued` wait
    size_t served, queued;
    size_t releases, done;
};

// NULL if the size has none at present.
static const struct problem *cached_problem(const struct replay *replay, uint32_t index)
{
    const struct size_state *size = &replay->sizes[index];
    return size->generation == replay->generation ? size->problem : NULL;
}

// Valid until the next call.
static const struct problem *problem_of(struct replay *replay, uint32_t index, struct error *error)
{
    struct size_state *size = &replay->sizes[index];
    if (cached_problem(replay, index))
        return size->problem;
    if (++replay->problem_count % MAX_PROBLEMS == 0) {
        arena_free(&replay->problems);
        replay->generation++;
    }
    const struct request *request =
        demand_request(&replay->problems, "job", &replay->trace->sizes.items[index]);
    struct problem *problem =
        problem_new(&replay->problems, request, replay->result->cluster, error);
    if (problem)
        problem->size = index + 1;
    size->problem = problem;
    size->generation = replay->generation;
    return size->problem;
}

// The plan lives in the scratch arena.
static bool solve_in(struct replay *replay, const struct simulated_cluster *simulated,
                     uint32_t size, struct plan *plan, struct error *error)
{
    const struct problem *problem = problem_of(replay, size, error);
    struct solve_input input = {
        .problem = problem, .usage = simulated->usage, .packer = simulated->packer};
    bool solved = problem && solve(&replay->scratch, &input, plan, error);
    if (!solved && error->status == STATUS_SYSTEM && !replay->result->failure)
        replay->result->failure = text_format(replay->arena, "%s", error->message);
    return solved;
}

static void explain_misfit(struct replay *replay, const struct trace_job *job)
{
    struct arena *arena = &replay->scratch;
    struct error error = {.arena = replay->arena};
    const struct request *request =
        demand_request(arena, job->name, &replay->trace->sizes.items[job->size]);
    struct solve_input input = {.problem =
                                    problem_new(arena, request, replay->result->cluster, &error),
                                .usage = replay->empty.usage,
                                .packer = replay->empty.packer,
                                .explain = true};
    if (input.problem)
        solve(arena, &input, &(struct plan){0}, &error);
    replay->result->misfit = job;
    replay->result->misfit_reason = error.message;
}

static uint64_t capacity_of(const struct demand *demand)
{
    return (uint64_t)demand->tasks * demand->gpus * demand->share;
}

static bool could_ever_fit(struct replay *replay, const struct trace_job *job)
{
    struct size_state *size = &replay->sizes[job->size];
    if (size->fit == FIT_UNKNOWN) {
        struct plan plan;
        struct error error = {.arena = &replay->scratch};
        bool fits = capacity_of(&replay->trace->sizes.items[job->size]) <=
                        replay->result->gpus * WHOLE_GPU &&
                    solve_in(replay, &replay->empty, job->size, &plan, &error);
        size->fit = fits ? FIT_POSSIBLE : FIT_NEVER;
        if (!fits && !replay->result->misfit)
            explain_misfit(replay, job);
        arena_free(&replay->scratch);
    }
    return size->fit == FIT_POSSIBLE;
}

static void announce_change(struct replay *replay, const struct plan *plan)
{
    const struct job *job = plan->request->jobs.items;
    const struct device *devices = plan->jobs[0].devices;
    for (uint32_t rank = 0; rank < job->ranks; rank++) {
        if (rank == 0 || devices[rank].host != devices[rank - 1].host) {
            packer_host_changed(replay->live.packer, devices[rank].host);
            metrics_host_changed(replay->metrics, devices[rank].host);
        }
    }
}

// Of the ring of a trace's job.
static enum tier longest_hop(const struct cluster *cluster, const struct device *devices,
                             uint32_t ranks)
{
    enum tier longest = hop_between(cluster, devices[ranks - 1], devices[0]).tier;
    for (uint32_t rank = 1; rank < ranks; rank++) {
        enum tier tier = hop_between(cluster, devices[rank - 1], devices[rank]).tier;
        longest = MAX(longest, tier);
    }
    return longest;
}

static void start(struct replay *replay, uint32_t index, const struct plan *plan)
{
    const struct trace_job *job = &replay->trace->jobs.items[index];
    const struct demand *demand = &replay->trace->sizes.items[job->size];
    struct size_state *size = &replay->sizes[job->size];
    uint32_t ranks = plan->request->jobs.items[0].ranks;
    struct device *devices = size->spares.count ? size->spares.items[--size->spares.count]
                                                : NEW_ARRAY(replay->arena, struct device, ranks);
    memcpy(devices, plan->jobs[0].devices, ranks * sizeof *devices);
    replay->result->jobs[index] =
        (struct job_result){FATE_PLACED, replay->now, plan->cost, devices};
    replay->result->cost += plan->cost;
    if (demand->gpus && ranks > 1)
        replay->result->reach[longest_hop(plan->cluster, devices, ranks)]++;

    plan_hold(plan, replay->live.usage, 0);
    announce_change(replay, plan);
    replay->free -= capacity_of(demand);
    if (job->duration != NEVER)
        event_queue_add(replay->arena, &replay->departures,
                        (struct job_event){replay->now + job->duration, index});
}

static void finish(struct replay *replay, uint32_t index)
{
    uint32_t size = replay->trace->jobs.items[index].size;
    const struct demand *demand = &replay->trace->sizes.items[size];
    struct job_plan held = {.devices = (struct device *)replay->result->jobs[index].devices};
    const struct problem *problem = cached_problem(replay, size);
    struct plan plan = {problem ? problem->request
                                : demand_request(&replay->scratch, "job", demand),
                        replay->result->cluster, .jobs = &held};
    plan_release(&plan, replay->live.usage);
    announce_change(replay, &plan);
    arena_free(&replay->scratch);
    replay->free += capacity_of(demand);
    replay->releases++;
    if (!replay->options->keep_devices)
        LIST_ADD(replay->arena, &replay->sizes[size].spares, held.devices);
}

static bool try_to_start(struct replay *replay, uint32_t index)
{
    uint32_t size = replay->trace->jobs.items[index].size;
    if (replay->sizes[size].refused_at == replay->releases ||
        capacity_of(&replay->trace->sizes.items[size]) > replay->free)
        return false;
    struct plan plan;
    struct error error = {.arena = &replay->scratch};
    bool fits = solve_in(replay, &replay->live, size, &plan, &error);
    if (fits)
        start(replay, index, &plan);
    else
        replay->sizes[size].refused_at = replay->releases;
    arena_free(&replay->scratch);
    return fits;
}

static void count_done(struct replay *replay)
{
    if (replay->options->progress)
        replay->options->progress(replay->options->observer, ++replay->done);
}

// Ends the jobs whose time is up, and starts those at the front of the queue that fit.
static void serve(struct replay *replay)
{
    for (;; replay->served++) {
        while (event_queue_next(&replay->departures) <= replay->now)
            finish(replay, event_queue_take(&replay->departures));
        if (replay->served == replay->queued)
            return;
        uint32_t index = replay->queue[replay->served];
        if (!try_to_start(replay, index)) {
            if (!replay->options->drop)
                return;
            replay->result->jobs[index].fate = FATE_DROPPED;
        }
        packer_learn(replay->live.packer,
                     &replay->trace->sizes.items[replay->trace->jobs.items[index].size], 1);
        count_done(replay);
    }
}

static void arrive(struct replay *replay, uint32_t index)
{
    if (could_ever_fit(replay, &replay->trace->jobs.items[index])) {
        replay->queue[replay->queued++] = index;
    } else {
        replay->result->jobs[index].fate = FATE_NEVER_FITS;
        count_done(replay);
    }
}

static struct simulated_cluster simulated_cluster_new(struct arena *arena,
                                                      const struct cluster *cluster)
{
    struct usage *usage = usage_new(arena, cluster);
    return (struct simulated_cluster){usage, packer_new(arena, usage)};
}

struct simulation simulate(struct arena *arena, const struct trace *trace,
                           const struct cluster *cluster, const struct simulate_options *options)
{
    struct simulation result = {trace, cluster,
                                .jobs = NEW_ARRAY(arena, struct job_result, trace->jobs.count)};
    struct replay replay = {arena,
                            trace,
                            options,
                            &result,
                            .live = simulated_cluster_new(arena, cluster),
                            .empty = simulated_cluster_new(arena, cluster),
                            .sizes = NEW_ARRAY(arena, struct size_state, trace->sizes.count),
                            .queue = NEW_ARRAY(arena, uint32_t, trace->jobs.count),
                            .releases = 1};
    for (uint32_t host = 0; host < cluster->hosts.count; host++)
        result.gpus += cluster_kind(cluster, host)->visible.count;
    replay.metrics = metrics_new(arena, &result, replay.live.usage);
    replay.free = result.gpus * WHOLE_GPU;
    for (uint32_t i = 0; i < trace->jobs.count; i++)
        event_queue_add(arena, &replay.arrivals,
                        (struct job_event){trace->jobs.items[i].submit, i});

    while ((replay.arrivals.count || replay.departures.count) && !result.failure) {
        replay.now = MIN(event_queue_next(&replay.arrivals), event_queue_next(&replay.departures));
        if (event_queue_next(&replay.arrivals) == replay.now)
            arrive(&replay, event_queue_take(&replay.arrivals));
        serve(&replay);
        metrics_read(replay.metrics, replay.now, replay.queued - replay.served);
    }
    arena_free(&replay.problems);

    for (size_t i = 0; i < trace->jobs.count; i++) {
        result.fates[result.jobs[i].fate]++;
        if (!options->keep_devices)
            result.jobs[i].devices = NULL;
    }
    metrics_sum_up(replay.metrics, &result);
    return result;
}

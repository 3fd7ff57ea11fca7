#include "engine/simulation/metrics.h"

#include <stdlib.h>

#include "base/random.h"
#include "engine/packing/prices.h"

enum { MAX_DRAWS = 128 };

// A size of job, and how often it was drawn.
struct sampled_demand {
    const struct demand *demand;
    uint32_t draws;
};

// In thousandths of a GPU; `stranded` is summed over the draws.
struct capacity_level {
    uint64_t allocated, stranded;
};

struct timed_reading {
    int64_t time;
    struct reading reading;
};

struct metrics {
    struct arena *arena;
    const struct usage *usage;
    uint64_t gpus;
    LIST(struct sampled_demand) samples;
    uint32_t draws;
    struct capacity_level *hosts, total;
    LIST(struct timed_reading) points;
};

static void add_draw(struct metrics *metrics, const struct demand *demand)
{
    metrics->draws++;
    LIST_EACH (sample, &metrics->samples) {
        const struct demand *other = sample->demand;
        if (other->gpus == demand->gpus && other->share == demand->share &&
            other->memory == demand->memory && other->cpus == demand->cpus &&
            other->host_memory == demand->host_memory) {
            sample->draws++;
            return;
        }
    }
    LIST_ADD(metrics->arena, &metrics->samples, (struct sampled_demand){demand, 1});
}

// Takes every GPU job of a short trace, and an even sample of a long one.
static void draw_samples(struct metrics *metrics, const struct trace *trace)
{
    uint32_t left = 0;
    LIST_EACH (job, &trace->jobs)
        left += trace->sizes.items[job->size].gpus > 0;
    struct random random = {0};
    LIST_EACH (job, &trace->jobs) {
        const struct demand *demand = &trace->sizes.items[job->size];
        if (demand->gpus && random_below(&random, left--) < MAX_DRAWS - metrics->draws)
            add_draw(metrics, demand);
    }
}

struct metrics *metrics_new(struct arena *arena, const struct simulation *simulation,
                            const struct usage *usage)
{
    const struct cluster *cluster = usage->cluster;
    struct metrics *metrics = NEW(arena, struct metrics);
    *metrics =
        (struct metrics){arena, usage, simulation->gpus,
                         .hosts = NEW_ARRAY(arena, struct capacity_level, cluster->hosts.count)};
    draw_samples(metrics, simulation->trace);
    return metrics;
}

static struct capacity_level measure_host(const struct metrics *metrics, uint32_t host)
{
    const struct host_kind *kind = cluster_kind(metrics->usage->cluster, host);
    struct gpu_amount left[MAX_GPUS];
    uint32_t open = 0, free = 0;
    for (uint32_t i = 0; i < kind->visible.count; i++) {
        uint32_t physical = kind->visible.physical[i];
        struct gpu_use use = usage_gpu(metrics->usage, host, physical);
        uint64_t memory = kind->gpus->gpus[physical].memory;
        if (use.share < WHOLE_GPU)
            left[open++] =
                (struct gpu_amount){WHOLE_GPU - use.share, memory - MIN(use.memory, memory)};
        free += WHOLE_GPU - use.share;
    }
    struct capacity_level level = {.allocated = kind->visible.count * WHOLE_GPU - free};
    if (!free || host_is_untouched(metrics->usage, host))
        return level;

    struct host_amount taken = metrics->usage->hosts[host].taken;
    LIST_EACH (sample, &metrics->samples) {
        const struct demand *demand = sample->demand;
        uint32_t fitting = 0, usable = 0;
        if (demand->cpus <= kind->cpus - taken.cpus &&
            demand->host_memory <= kind->memory - taken.memory) {
            for (uint32_t i = 0; i < open; i++) {
                bool fits = left[i].share >= demand->share && left[i].memory >= demand->memory;
                fitting += fits;
                usable += fits * left[i].share;
            }
        }
        level.stranded += (uint64_t)sample->draws * (fitting < demand->gpus ? free : free - usable);
    }
    return level;
}

void metrics_host_changed(struct metrics *metrics, uint32_t host)
{
    struct capacity_level level = measure_host(metrics, host);
    metrics->total.allocated += level.allocated - metrics->hosts[host].allocated;
    metrics->total.stranded += level.stranded - metrics->hosts[host].stranded;
    metrics->hosts[host] = level;
}

void metrics_read(struct metrics *metrics, int64_t now, size_t waiting)
{
    double capacity = (double)MAX(metrics->gpus, 1) * WHOLE_GPU;
    struct reading reading = {(double)metrics->total.allocated / capacity,
                              (double)metrics->total.stranded / MAX(metrics->draws, 1) / capacity,
                              (double)waiting};
    LIST_ADD(metrics->arena, &metrics->points, (struct timed_reading){now, reading});
}

// Where a point lies on the timeline, in steps.
static double position(const struct metrics *metrics, const struct simulation *simulation,
                       size_t point)
{
    if (point == metrics->points.count)
        return TIMELINE_STEPS;
    if (simulation->ended == simulation->began)
        return (double)point * TIMELINE_STEPS / (double)metrics->points.count;
    return (double)(metrics->points.items[point].time - simulation->began) * TIMELINE_STEPS /
           (double)(simulation->ended - simulation->began);
}

static void sum_up_readings(const struct metrics *metrics, struct simulation *simulation)
{
    const struct timed_reading *points = metrics->points.items;
    size_t count = metrics->points.count;
    simulation->began = points[0].time;
    simulation->ended = points[count - 1].time;
    simulation->last = points[count - 1].reading;
    for (size_t i = 0; i < count; i++) {
        const struct reading *reading = &points[i].reading;
        double from = position(metrics, simulation, i), to = position(metrics, simulation, i + 1);
        for (int step = (int)from; step < MIN(to, TIMELINE_STEPS); step++)
            reading_add(&simulation->timeline[step], reading, MIN(to, step + 1) - MAX(from, step));
        if (i + 1 < count && points[i + 1].time == points[i].time)
            continue;
        struct reading *peak = &simulation->peak;
        peak->allocated = MAX(peak->allocated, reading->allocated);
        peak->stranded = MAX(peak->stranded, reading->stranded);
        peak->waiting = MAX(peak->waiting, reading->waiting);
    }
    for (int step = 0; step < TIMELINE_STEPS; step++)
        reading_add(&simulation->mean, &simulation->timeline[step], 1.0 / TIMELINE_STEPS);
    if (simulation->ended == simulation->began)
        simulation->mean = simulation->last;
}

static int compare_waits(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

// The least wait that this percentage of the jobs did not exceed, given those that were not 0.
static int64_t percentile(const int64_t *waits, size_t waited, size_t jobs, size_t percent)
{
    size_t longer = jobs - (jobs * percent + 99) / 100;
    return longer < waited ? waits[waited - 1 - longer] : 0;
}

static void sum_up_waits(struct arena *arena, struct simulation *simulation)
{
    const struct trace *trace = simulation->trace;
    int64_t *waits = NEW_ARRAY(arena, int64_t, trace->jobs.count);
    size_t waited = 0, placed = simulation->fates[FATE_PLACED];
    double total = 0;
    for (size_t i = 0; i < trace->jobs.count; i++) {
        int64_t wait = simulation->jobs[i].start - trace->jobs.items[i].submit;
        if (simulation->jobs[i].fate == FATE_PLACED && wait > 0) {
            waits[waited++] = wait;
            total += (double)wait;
        }
    }
    qsort(waits, waited, sizeof *waits, compare_waits);
    simulation->wait.jobs = waited;
    simulation->wait.mean = total / (double)MAX(placed, 1);
    simulation->wait.median = percentile(waits, waited, placed, 50);
    simulation->wait.p95 = percentile(waits, waited, placed, 95);
    simulation->wait.longest = percentile(waits, waited, placed, 100);
}

void metrics_sum_up(const struct metrics *metrics, struct simulation *simulation)
{
    if (metrics->points.count)
        sum_up_readings(metrics, simulation);
    sum_up_waits(metrics->arena, simulation);
}

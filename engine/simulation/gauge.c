#include "engine/simulation/gauge.h"

#include <stdlib.h>

#include "base/random.h"
#include "engine/packing/outlook.h"

enum { MAX_DRAWS = 128 };

// A size of job, and how often it was drawn.
struct probe {
    const struct demand *demand;
    uint32_t draws;
};

// In thousandths of a GPU; `stranded` is summed over the draws.
struct level {
    uint64_t allocated, stranded;
};

struct point {
    int64_t time;
    struct reading reading;
};

struct gauge {
    struct arena *arena;
    const struct usage *usage;
    uint64_t gpus;
    LIST(struct probe) probes;
    uint32_t draws;
    struct level *hosts, total;
    LIST(struct point) points;
};

static void add_draw(struct gauge *gauge, const struct demand *demand)
{
    gauge->draws++;
    LIST_EACH (probe, &gauge->probes) {
        const struct demand *other = probe->demand;
        if (other->gpus == demand->gpus && other->share == demand->share &&
            other->memory == demand->memory && other->cpus == demand->cpus &&
            other->host_memory == demand->host_memory) {
            probe->draws++;
            return;
        }
    }
    LIST_ADD(gauge->arena, &gauge->probes, (struct probe){demand, 1});
}

// Takes every GPU job of a short trace, and an even sample of a long one.
static void draw_probes(struct gauge *gauge, const struct trace *trace)
{
    uint32_t left = 0;
    LIST_EACH (job, &trace->jobs)
        left += trace->sizes.items[job->size].gpus > 0;
    struct random random = {0};
    LIST_EACH (job, &trace->jobs) {
        const struct demand *demand = &trace->sizes.items[job->size];
        if (demand->gpus && random_below(&random, left--) < MAX_DRAWS - gauge->draws)
            add_draw(gauge, demand);
    }
}

struct gauge *gauge_new(struct arena *arena, const struct simulation *simulation,
                        const struct usage *usage)
{
    const struct cluster *cluster = usage->cluster;
    struct gauge *gauge = NEW(arena, struct gauge);
    *gauge = (struct gauge){arena, usage, simulation->gpus,
                            .hosts = NEW_ARRAY(arena, struct level, cluster->hosts.count)};
    draw_probes(gauge, simulation->trace);
    return gauge;
}

static struct level measure_host(const struct gauge *gauge, uint32_t host)
{
    const struct host_kind *kind = cluster_kind(gauge->usage->cluster, host);
    struct gpu_amount left[MAX_GPUS];
    uint32_t holes = 0, free = 0;
    for (uint32_t i = 0; i < kind->visible.count; i++) {
        uint32_t physical = kind->visible.physical[i];
        struct gpu_use use = usage_gpu(gauge->usage, host, physical);
        uint64_t memory = kind->gpus->gpus[physical].memory;
        if (use.share < WHOLE_GPU)
            left[holes++] =
                (struct gpu_amount){WHOLE_GPU - use.share, memory - MIN(use.memory, memory)};
        free += WHOLE_GPU - use.share;
    }
    struct level level = {.allocated = kind->visible.count * WHOLE_GPU - free};
    if (!free || host_is_untouched(gauge->usage, host))
        return level;

    struct host_amount taken = gauge->usage->hosts[host].taken;
    LIST_EACH (probe, &gauge->probes) {
        const struct demand *demand = probe->demand;
        uint32_t seats = 0, usable = 0;
        if (demand->cpus <= kind->cpus - taken.cpus &&
            demand->host_memory <= kind->memory - taken.memory) {
            for (uint32_t i = 0; i < holes; i++) {
                bool fits = left[i].share >= demand->share && left[i].memory >= demand->memory;
                seats += fits;
                usable += fits * left[i].share;
            }
        }
        level.stranded += (uint64_t)probe->draws * (seats < demand->gpus ? free : free - usable);
    }
    return level;
}

void gauge_host_changed(struct gauge *gauge, uint32_t host)
{
    struct level level = measure_host(gauge, host);
    gauge->total.allocated += level.allocated - gauge->hosts[host].allocated;
    gauge->total.stranded += level.stranded - gauge->hosts[host].stranded;
    gauge->hosts[host] = level;
}

void gauge_read(struct gauge *gauge, int64_t now, size_t waiting)
{
    double capacity = (double)MAX(gauge->gpus, 1) * WHOLE_GPU;
    struct reading reading = {(double)gauge->total.allocated / capacity,
                              (double)gauge->total.stranded / MAX(gauge->draws, 1) / capacity,
                              (double)waiting};
    LIST_ADD(gauge->arena, &gauge->points, (struct point){now, reading});
}

// Where a point lies on the timeline, in steps.
static double position(const struct gauge *gauge, const struct simulation *simulation, size_t point)
{
    if (point == gauge->points.count)
        return TIMELINE_STEPS;
    if (simulation->ended == simulation->began)
        return (double)point * TIMELINE_STEPS / (double)gauge->points.count;
    return (double)(gauge->points.items[point].time - simulation->began) * TIMELINE_STEPS /
           (double)(simulation->ended - simulation->began);
}

static void sum_up_readings(const struct gauge *gauge, struct simulation *simulation)
{
    const struct point *points = gauge->points.items;
    size_t count = gauge->points.count;
    simulation->began = points[0].time;
    simulation->ended = points[count - 1].time;
    simulation->last = points[count - 1].reading;
    for (size_t i = 0; i < count; i++) {
        const struct reading *reading = &points[i].reading;
        double from = position(gauge, simulation, i), to = position(gauge, simulation, i + 1);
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

void gauge_sum_up(const struct gauge *gauge, struct simulation *simulation)
{
    if (gauge->points.count)
        sum_up_readings(gauge, simulation);
    sum_up_waits(gauge->arena, simulation);
}

// store_fill STORE CLUSTER: records a year of history through the store's own code: 100,000
// runs with 10 million ranks, all ended. The year ends at 2027-01-01T00:00:00Z.
#include <stdio.h>

#include "base/random.h"
#include "config/cluster.h"
#include "config/request.h"
#include "config/source.h"
#include "store/attempts.h"
#include "store/placements.h"

enum { STEPS = 2000, PLACEMENTS_A_STEP = 50, LONGEST_STAY = 40, GPUS_A_HOST = 8 };

#define YEAR (INT64_C(365) * 24 * 3600 * 1000)

static int64_t now = INT64_C(1798761600000) - YEAR;

static int64_t read_clock(void)
{
    return now;
}

struct filler {
    struct store *store;
    struct arena arena; // of one step
    struct random random;
    const struct source *cluster_text;
    const struct cluster *cluster;
    int64_t count;
    int last_step[STEPS * PLACEMENTS_A_STEP + 1]; // by id
};

// Mostly small jobs and a few huge ones: a little over 100 ranks on average.
static uint32_t draw_ranks(struct filler *filler)
{
    if (filler->count % 220 == 0)
        return 16384;
    if (filler->count % 10 == 0)
        return 64u << random_below(&filler->random, 4);
    return 1u << random_below(&filler->random, 4);
}

// What overlaps does not matter to the timings, so no solver is asked.
static void scatter(struct filler *filler, struct device *devices, uint32_t ranks)
{
    uint32_t hosts = (uint32_t)filler->cluster->hosts.count, host = 0;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        uint16_t gpu = rank % GPUS_A_HOST;
        if (!gpu)
            host = rank ? (host + 1) % hosts : random_below(&filler->random, hosts);
        devices[rank] = (struct device){host, (int16_t)gpu, gpu};
    }
}

static bool place(struct filler *filler, int step, struct error *error)
{
    struct arena *arena = &filler->arena;
    uint32_t ranks = draw_ranks(filler), cpus = 1 + random_below(&filler->random, 28);
    struct text yaml = {.arena = arena};
    text_add_format(&yaml, "name: job-%lld\njobs: [{name: worker, tasks: %u, cpus: %u}]\n",
                    (long long)filler->count++, ranks, cpus);
    const struct request_file *file =
        request_read(arena, &(struct source){"job.yaml", yaml.bytes, yaml.length}, error);
    if (!file)
        return false;
    struct placement placement = {.plan = plan_new(arena, &file->request, filler->cluster)};
    scatter(filler, placement.plan.jobs[0].devices, ranks);
    placement.results = plan_results(arena, &placement.plan);
    struct recording recording = {.inputs = {.request = yaml.bytes,
                                             .cluster = filler->cluster_text->text,
                                             .resolved_request = &file->request},
                                  .run_identity = "run",
                                  .command = "python train.py --config configs/base.yaml"};
    if (!store_record(filler->store, &placement, &recording, error))
        return false;
    uint32_t stay = random_below(&filler->random, 1 + random_below(&filler->random, LONGEST_STAY));
    filler->last_step[placement.id] = MIN(step + (int)stay, STEPS - 1);
    return true;
}

static bool take_step(struct filler *filler, int step, struct error *error)
{
    const struct attempt_end finished = {.outcome = ATTEMPT_FINISHED};
    const struct attempt_end failed = {ATTEMPT_FAILED, .exit_status = 1};
    if (!store_begin_writing(filler->store, error))
        return false;
    for (int i = 0; i < PLACEMENTS_A_STEP; i++)
        if (!place(filler, step, error))
            return false;
    for (int64_t id = MAX(step - LONGEST_STAY, 0) * PLACEMENTS_A_STEP + 1; id <= filler->count;
         id++)
        if (filler->last_step[id] == step &&
            !store_end_run(filler->store, id, id % 5 ? &finished : &failed, error))
            return false;
    return store_commit(filler->store, error);
}

static bool fill(const char *path, const char *cluster_path, struct error *error)
{
    struct filler *filler = NEW(error->arena, struct filler);
    struct cluster *cluster;
    if (!(filler->cluster_text = source_read(error->arena, cluster_path, error)) ||
        !(cluster = cluster_read(error->arena, filler->cluster_text, NULL, error)))
        return false;
    cluster->is_example = false; // or usage and traces would leave it all out
    filler->cluster = cluster;
    for (int step = 0; step < STEPS; step++, now += YEAR / STEPS) {
        const char *user = text_format(&filler->arena, "user%d", step % 40);
        struct store_setup setup = {
            .path = path, .user = user, .machine = "login", .clock = read_clock};
        filler->store = store_new(&filler->arena, &setup);
        if (!take_step(filler, step, error))
            return false;
        store_close(filler->store);
        arena_free(&filler->arena);
    }
    return true;
}

int main(int count, char **words)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena, .message = "usage: store_fill STORE CLUSTER"};
    if (count == 3 && fill(words[1], words[2], &error))
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}

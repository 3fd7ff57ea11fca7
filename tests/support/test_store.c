#include "tests/support/test_store.h"

#include <stdlib.h>

#include "config/cluster.h"
#include "config/request.h"
#include "workflow/stored_inputs.h"

struct test_store_world test_store_world;

int test_store_setup(void **state)
{
    test_store_world = (struct test_store_world){.milliseconds = TEST_STORE_EPOCH * 1000};
    return scratch_setup(state);
}

static int64_t read_clock(void)
{
    return test_store_world.milliseconds;
}

static bool run_lives(struct arena *arena, void **memo, const char *run_identity)
{
    (void)arena;
    (void)memo;
    return !text_equal(run_identity, test_store_world.dead_run);
}

static void find_ended_allocations(const struct strings *ids, bool *ended)
{
    test_store_world.slurm_calls++;
    for (size_t i = 0; i < ids->count; i++)
        ended[i] = text_equal(ids->items[i], test_store_world.ended_allocation);
}

struct store_setup test_store_setup_for(struct scratch *scratch, const char *user)
{
    return (struct store_setup){.path = scratch->store,
                                .user = user,
                                .machine = "login",
                                .clock = read_clock,
                                .clock_is_trusted = true,
                                .run_lives = run_lives,
                                .find_ended_allocations = find_ended_allocations,
                                .parse_inputs = stored_inputs_parse};
}

struct store *test_store_open(struct scratch *scratch, const char *user, const char *allocation)
{
    struct store_setup setup = test_store_setup_for(scratch, user);
    setup.allocation = allocation;
    return store_new(scratch->arena, &setup);
}

static const struct source *source_of(struct scratch *scratch, const char *text)
{
    struct source *source = NEW(scratch->arena, struct source);
    *source = (struct source){"test.yaml", text, strlen(text)};
    return source;
}

const struct cluster *test_store_cluster(struct scratch *scratch, const char *yaml)
{
    struct error error = {.arena = scratch->arena};
    const struct cluster *cluster =
        cluster_read(scratch->arena, source_of(scratch, yaml), "login", &error);
    if (!cluster)
        fail_msg("%s", error.message);
    return cluster;
}

static struct device parse_device(struct scratch *scratch, const struct cluster *cluster,
                                  const char **devices)
{
    size_t length = strcspn(*devices, ":");
    const char *gpu = *devices + length + 1;
    uint32_t host = cluster_find_host(cluster, text_copy(scratch->arena, *devices, length));
    assert_int_not_equal(host, NO_HOST);
    *devices += strcspn(*devices, " ");
    *devices += strspn(*devices, " ");
    if (*gpu == 'c')
        return (struct device){host, NO_GPU, 0};
    uint16_t index = (uint16_t)strtoul(gpu, NULL, 10);
    return (struct device){host, (int16_t)index, index};
}

struct draft test_store_draft(struct scratch *scratch, const char *request, const char *cluster,
                              const char *devices)
{
    struct error error = {.arena = scratch->arena};
    const struct request_file *file =
        request_read(scratch->arena, source_of(scratch, request), &error);
    if (!file) {
        fail_msg("%s", error.message);
        abort();
    }
    struct plan plan =
        plan_new(scratch->arena, &file->request, test_store_cluster(scratch, cluster));
    for (size_t j = 0; devices && j < file->request.jobs.count; j++) {
        const struct job *job = &file->request.jobs.items[j];
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++)
            plan.jobs[j].devices[i] = parse_device(scratch, plan.cluster, &devices);
    }
    return (struct draft){
        {.plan = plan, .results = plan_results(scratch->arena, &plan)},
        {.inputs = {.request = request, .cluster = cluster, .resolved_request = plan.request},
         .is_held_plan = true}};
}

int64_t test_store_record(struct store *store, struct draft *draft)
{
    if (!draft->recording.is_held_plan && !draft->recording.run_identity)
        draft->recording.run_identity = "a run";
    WRITE(store_record, store, &draft->placement, &draft->recording);
    return draft->placement.id;
}

const char *test_store_taken(struct scratch *scratch, struct store *store, const char *yaml)
{
    const struct cluster *cluster = test_store_cluster(scratch, yaml);
    struct usage *usage = usage_new(scratch->arena, cluster);
    READ(store_read_usage, store, usage, 0);
    struct strings taken = {0};
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        for (uint32_t gpu = 0; gpu < cluster_kind(cluster, host)->gpus->count; gpu++) {
            struct gpu_use use = usage_gpu(usage, host, gpu);
            const char *state =
                use.block ? "drained" : text_format(scratch->arena, "%u", use.share);
            if (use.block || use.share)
                LIST_ADD(scratch->arena, &taken,
                         text_format(scratch->arena, "%s:%u=%s", cluster->hosts.items[host].name,
                                     gpu, state));
        }
    }
    return text_join(scratch->arena, &taken, " ");
}

struct placement_row test_store_entry(struct store *store, const char *ref)
{
    struct placement_row row;
    READ(store_find, store, ref, &row);
    return row;
}

void test_store_finish(struct store *store, int64_t id, int exit_status, const char *failed_task)
{
    struct attempt_end end = {exit_status ? ATTEMPT_FAILED : ATTEMPT_FINISHED, exit_status,
                              .first_failed_task = failed_task};
    WRITE(store_end_run, store, id, &end);
}

// Finding out what is free, and solving for it.
#include <inttypes.h>

#include "workflow/check/verdicts.h"
#include "workflow/holds/lease.h"
#include "workflow/holds/local_gpus.h"
#include "workflow/plan/planner.h"

enum { MOST_DEVICES_TOLD = 8 };

static const struct usage *gpus_of_rank_map(struct arena *arena, const struct cluster *cluster,
                                            const struct rank_map *rank_map)
{
    struct usage *usage = usage_new(arena, cluster);
    LIST_EACH (job, rank_map) {
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++) {
            struct device device = cluster_find_device(cluster, job->devices[i]);
            if (device.host != NO_HOST && device.physical != NO_GPU)
                usage_take_gpu(usage, device, (struct gpu_amount){.share = 1}, 0);
        }
    }
    return usage;
}

static bool read_predecessor(struct planner *planner, struct predecessor *predecessor,
                             struct error *error)
{
    if (!store_read_rank_map(planner->store, predecessor->id, &predecessor->rank_map, error))
        return false;
    const struct inputs *inputs = &planner->inputs;
    rank_map_respell(&planner->arena, &predecessor->rank_map, inputs->cluster);
    if (inputs->machine) {
        predecessor->gpus =
            gpus_of_rank_map(&planner->arena, inputs->cluster, &predecessor->rank_map);
        predecessor->in_use =
            local_gpus_in_use(predecessor->gpus, inputs->machine, planner->context->user);
    }
    return true;
}

static bool find_predecessor(struct planner *planner, struct error *error)
{
    const char *name = planner->inputs.request->name;
    bool is_run = planner->placing.attempt.own_lease;
    struct standing standing = {0};
    if (!store_find_standing(planner->store, name, &standing, error))
        return false;
    if (standing.running && !is_run) {
        error_fail(error, STATUS_INPUT,
                   "\"%s\" is running as placement %" PRId64 ", so it cannot be replaced", name,
                   standing.id);
        return error_help(error, "stop it first, or give this request another `name:`");
    }

    struct predecessor *predecessor = &planner->placing.predecessor;
    int64_t id = standing.running ? 0 : standing.id;
    if (id != predecessor->id) {
        *predecessor = (struct predecessor){.id = id};
        if (id && !read_predecessor(planner, predecessor, error))
            return false;
    }
    if (is_run && predecessor->in_use)
        *predecessor = (struct predecessor){0};
    return true;
}

// The ranks that are to stay where they are, if they can.
static const struct rank_map *ranks_to_keep(const struct planner *planner)
{
    const struct placing *placing = &planner->placing;
    if (placing->tried.count)
        return &placing->tried;
    return placing->predecessor.id && !planner->options.fresh ? &placing->predecessor.rank_map
                                                              : NULL;
}

static bool is_bad(const struct device_check *check)
{
    return check->verdict == VERDICT_FAILED || check->verdict == VERDICT_BUSY;
}

static void block_bad(struct usage *usage, const struct device_checks *checks)
{
    LIST_EACH (check, checks)
        if (is_bad(check))
            usage_block(usage, cluster_find_device(usage->cluster, check->device), BLOCK_BUSY);
}

static void block_unusable(struct planner *planner)
{
    struct placing *placing = &planner->placing;
    const struct inputs *inputs = &planner->inputs;
    if (inputs->machine && !placing->knows_unusable)
        placing->unusable = local_gpus_unusable(placing->usage, inputs->machine,
                                                placing->predecessor.gpus, planner->context->user);
    placing->knows_unusable = true;
    block_bad(placing->usage, &placing->unusable);
    block_bad(placing->usage, &placing->checks);
    block_bad(placing->usage, &planner->undrained);
    LIST_EACH (name, &inputs->silent_hosts) {
        struct device host = {cluster_find_host(inputs->cluster, *name), NO_GPU, 0};
        if (host.host != NO_HOST)
            usage_block(placing->usage, host, BLOCK_BUSY);
    }
}

bool planner_solve_for(struct planner *planner, struct solve_input input, struct plan *plan,
                       struct error *error)
{
    input.problem = planner->problem;
    input.room = packer_new(&planner->arena, input.usage);
    LIST_EACH (seen, &planner->placing.mix)
        packer_learn(input.room, &seen->demand, seen->jobs);
    return solve(&planner->arena, &input, plan, error);
}

bool planner_survey(struct planner *planner, struct error *error)
{
    struct placing *placing = &planner->placing;
    struct own_lease *own_lease = placing->attempt.own_lease;
    struct usage *usage = usage_new(&planner->arena, planner->inputs.cluster);
    placing->usage = NULL;
    placing->mix = (struct demand_mix){0};
    if (!find_predecessor(planner, error) ||
        !store_read_usage(planner->store, usage, placing->predecessor.id, error) ||
        !store_read_mix(planner->store, &placing->mix, error) ||
        !leases_begin(&planner->arena, own_lease, planner->store, planner->problem,
                      ranks_to_keep(planner), usage, error))
        return false;
    placing->usage = usage;
    block_unusable(planner);
    return true;
}

bool planner_solve(struct planner *planner, struct error *error)
{
    struct placing *placing = &planner->placing;
    struct solve_input input = {.usage = placing->usage, .previous = ranks_to_keep(planner)};
    bool found = planner_solve_for(planner, input, &placing->plan, error);
    return leases_end(placing->attempt.own_lease, found ? &placing->plan : NULL, error) && found;
}

bool planner_revise(struct planner *planner, bool *changed, struct error *error)
{
    struct placing *placing = &planner->placing;
    int64_t replaced_id = placing->predecessor.id;
    if (!planner_survey(planner, error))
        return false;
    *changed = placing->predecessor.id != replaced_id || !plan_fits(&placing->plan, placing->usage);
    if (*changed)
        return planner_solve(planner, error);
    *changed = planner_give_way(planner);
    return leases_end(placing->attempt.own_lease, &placing->plan, error);
}

static void note_bad(const struct device_checks *checks, struct error *error)
{
    size_t count = 0;
    LIST_EACH (check, checks) {
        const char *sentence = verdict_sentence(error->arena, check);
        if (sentence && count++ < MOST_DEVICES_TOLD)
            error_note(error, "%s", sentence);
    }
    if (count > MOST_DEVICES_TOLD)
        error_note(error, "and %zu more cannot be used", count - MOST_DEVICES_TOLD);
}

void planner_explain(struct planner *planner, struct error *error)
{
    const struct placing *placing = &planner->placing;
    if (!placing->usage)
        return;
    struct solve_input input = {
        .usage = placing->usage, .previous = ranks_to_keep(planner), .explain = true};
    planner_solve_for(planner, input, &(struct plan){0}, error);
    note_bad(&placing->checks, error);
    note_bad(&planner->undrained, error);
    note_bad(&placing->unusable, error);
}

size_t planner_count_undrained(const struct planner *planner)
{
    return planner->undrained.count;
}

bool planner_could_ever_fit(struct planner *planner)
{
    struct solve_input input = {.usage = usage_new(&planner->arena, planner->inputs.cluster)};
    block_bad(input.usage, &planner->undrained);
    return planner_solve_for(planner, input, &(struct plan){0},
                             &(struct error){.arena = &planner->arena});
}

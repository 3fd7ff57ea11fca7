// Finding out what is free, and solving for it.
#include <inttypes.h>

#include "store/attempts.h"
#include "workflow/check/verdicts.h"
#include "workflow/plan/boxes.h"
#include "workflow/plan/queueing.h"

enum { MOST_DEVICES_TOLD = 8 };
// Of the hosts that were repaired in one cluster's year, 31% failed again within a week.
enum { RECENT_FAULT_SECONDS = 7 * 24 * 3600 };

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

static bool read_spares(struct planner *planner, struct predecessor *predecessor,
                        struct error *error)
{
    struct strings names;
    struct placement_row row;
    const struct request *asked;
    const char *ref = text_format(&planner->arena, "%" PRId64, predecessor->id);
    if (!store_find(planner->store, ref, &row, error) ||
        !store_read_request(planner->store, &planner->arena, &row, &asked, error) ||
        !store_read_spare_hosts(planner->store, predecessor->id, &names, error))
        return false;
    predecessor->had_spares = asked->run.spares >= planner->inputs.request->run.spares;
    LIST_EACH (name, &names) {
        struct spare spare = {.host = cluster_match_host(planner->inputs.cluster, *name)};
        if (spare.host != NO_HOST && !planner->options.fresh)
            LIST_ADD(&planner->arena, &planner->placing.kept_spares, spare);
    }
    return true;
}

static bool read_predecessor(struct planner *planner, struct predecessor *predecessor,
                             struct error *error)
{
    if (!store_read_rank_map(planner->store, predecessor->id, &predecessor->rank_map, error))
        return false;
    const struct inputs *inputs = &planner->inputs;
    rank_map_respell(&predecessor->rank_map, inputs->cluster);
    if (inputs->request->run.spares && !read_spares(planner, predecessor, error))
        return false;
    if (inputs->machine || inputs->cluster->pods || planner->boxes)
        predecessor->gpus =
            gpus_of_rank_map(&planner->arena, inputs->cluster, &predecessor->rank_map);
    if (inputs->machine)
        predecessor->in_use =
            occupancy_user_has_process(predecessor->gpus, inputs->machine, planner->context->user);
    return true;
}

// Between attempts, it is the placement that the run is on.
static bool take_current_as_predecessor(struct planner *planner, struct error *error)
{
    struct predecessor *predecessor = &planner->placing.predecessor;
    const struct placement *current = &planner->current;
    if (!predecessor->id) {
        struct usage *gpus = usage_new(&planner->arena, current->plan.cluster);
        plan_hold(&current->plan, gpus, 0);
        *predecessor = (struct predecessor){
            current->id, rank_map_of_plan(&planner->arena, &current->plan), .gpus = gpus};
    }
    return store_require_running(planner->store, current->id, error);
}

static bool find_predecessor(struct planner *planner, struct error *error)
{
    if (planner->placing.restart)
        return take_current_as_predecessor(planner, error);
    const char *name = planner->inputs.request->name;
    bool is_run = planner->placing.run.own_lease;
    struct held_plan held_plan = {0};
    if (!store_find_held_plan(planner->store, name, planner->inputs.cluster, &held_plan, error))
        return false;
    bool is_running = held_plan.state == HOLD_RUNNING;
    if (is_running && !is_run) {
        error_fail(error, STATUS_INPUT,
                   "\"%s\" is running as placement %" PRId64 ", so it cannot be replaced", name,
                   held_plan.id);
        return error_help(error, "stop it first, or give this request another `name:`");
    }

    struct predecessor *predecessor = &planner->placing.predecessor;
    planner->placing.running_id = is_running ? held_plan.id : 0;
    int64_t id = is_running ? 0 : held_plan.id;
    if (id != predecessor->id) {
        *predecessor = (struct predecessor){.id = id};
        if (id && !read_predecessor(planner, predecessor, error))
            return false;
    }
    if (!id && !predecessor->rank_map.count && planner->options.lapsed_id) {
        predecessor->id = planner->options.lapsed_id;
        if (!read_predecessor(planner, predecessor, error))
            return false;
        predecessor->id = 0; // it has ended, so is not replaced
    }
    if (predecessor->gpus)
        predecessor->in_use |= boxes_have_own_process(planner, predecessor->gpus);
    if (is_run && predecessor->in_use)
        *predecessor = (struct predecessor){0};
    return true;
}

const struct rank_map *planner_ranks_to_keep(const struct planner *planner)
{
    const struct placing *placing = &planner->placing;
    if (placing->restart)
        return &placing->predecessor.rank_map;
    if (placing->tried.count)
        return &placing->tried;
    return placing->predecessor.rank_map.count && !planner->options.fresh
               ? &placing->predecessor.rank_map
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

static struct device_checks checks_of_obstacles(struct arena *arena,
                                                const struct occupancy *occupancy)
{
    struct device_checks checks = {0};
    LIST_EACH (obstacle, &occupancy->obstacles)
        if (obstacle->kind != OBSTACLE_OVERUSE &&
            obstacle == occupancy_obstacle(occupancy, obstacle->gpu))
            LIST_ADD(
                arena, &checks,
                (struct device_check){cluster_device_ref(occupancy->usage->cluster, obstacle->gpu),
                                      VERDICT_BUSY, .reason = obstacle->reason});
    return checks;
}

static void block_unreachable(struct usage *usage, const struct inputs *inputs)
{
    LIST_EACH (name, &inputs->unreachable_hosts) {
        struct device host = {cluster_find_host(inputs->cluster, *name), NO_GPU, 0};
        if (host.host != NO_HOST)
            usage_block(usage, host, BLOCK_BUSY);
    }
}

// What this request has found out for itself, and no other command knows.
static void block_known_bad(struct planner *planner)
{
    struct placing *placing = &planner->placing;
    const struct inputs *inputs = &planner->inputs;
    LIST_EACH (device, &placing->run.avoided)
        usage_block(placing->usage, *device, BLOCK_BUSY);
    block_bad(placing->usage, &placing->unusable);
    block_bad(placing->usage, &placing->checks);
    block_bad(placing->usage, &planner->undrained);
    block_bad(placing->usage, &planner->bad);
    block_unreachable(placing->usage, inputs);
    LIST_EACH (overuse, &placing->overuse)
        usage_take_gpu(placing->usage, overuse->gpu, overuse->excess, 0);
}

// Leases the plan's GPUs. With no plan, a run joins the queue if it is going to wait.
static bool settle_lease(struct planner *planner, const struct plan *plan, struct error *error)
{
    struct own_lease *own = planner->placing.lease;
    if (!own)
        return true;
    own_lease_describe(own, planner->placing.run.id, planner->placing.run.command);
    if (plan)
        return own_lease_hold(own, plan, error);
    if (planner->placing.restart)
        return own_lease_hold(own, planner->placing.restart->plan, error);
    if (planner->placing.run.will_retry)
        return planner_join_queue(planner, error);
    own_lease_drop(own);
    return true;
}

static bool read_faulty_hosts(struct planner *planner, struct error *error)
{
    const struct cluster *cluster = planner->inputs.cluster;
    struct strings names = {0};
    if (cluster->hosts.count > 1 &&
        !store_read_faulty_hosts(planner->store, RECENT_FAULT_SECONDS, &names, error))
        return false;
    bool *is_faulty = names.count ? NEW_ARRAY(&planner->arena, bool, cluster->hosts.count) : NULL;
    LIST_EACH (name, &names)
        if (cluster_match_host(cluster, *name) != NO_HOST)
            is_faulty[cluster_match_host(cluster, *name)] = true;
    planner->placing.is_faulty = is_faulty;
    return true;
}

static bool read_endless(struct planner *planner, const struct occupancy_query *query,
                         const struct occupancy *occupancy, struct error *error)
{
    struct usage *endless = planner->placing.endless = usage_new(&planner->arena, query->cluster);
    block_bad(endless, &planner->undrained);
    block_unreachable(endless, &planner->inputs);
    return occupancy_read_endless(query, occupancy, endless, error);
}

bool planner_read_occupancy(struct planner *planner, struct error *error)
{
    struct placing *placing = &planner->placing;
    struct arena *arena = &planner->arena;
    placing->usage = NULL;
    placing->demands = (struct seen_demands){0};
    if (!find_predecessor(planner, error) || !read_faulty_hosts(planner, error) ||
        !store_read_demands(planner->store, &placing->demands, error))
        return false;
    // A run that has started does not queue again.
    bool queues = placing->run.own_lease && !placing->restart;
    if (queues) {
        placing->queue_entry =
            queue_entry_of(arena, planner->problem, planner->context->store_path);
        boxes_name_queue(planner, &placing->queue_entry);
    }

    struct occupancy_query query = {
        .store = planner->store,
        .cluster = planner->inputs.cluster,
        .machine = placing->knows_unusable ? NULL : planner->inputs.machine,
        .own_placement = placing->predecessor.id,
        .own_gpus = placing->predecessor.gpus,
        .user = planner->context->user,
        .own_lease = placing->lease,
        .queue_entry = queues ? &placing->queue_entry : NULL,
        .kept = planner_ranks_to_keep(planner),
    };
    struct occupancy occupancy;
    if (!occupancy_read(arena, &query, &occupancy, error))
        return false;
    if (placing->run.will_retry && !read_endless(planner, &query, &occupancy, error))
        return false;
    LIST_EACH (obstacle, &occupancy.obstacles)
        if (obstacle->kind == OBSTACLE_OVERUSE)
            LIST_ADD(arena, &placing->overuse, *obstacle);
    placing->queue = occupancy.queue;
    if (occupancy.queue.must_wait)
        return settle_lease(planner, NULL, error) &&
               error_fail(error, STATUS_NO_PLAN,
                          "it is not this run's turn: %s is waiting for room",
                          lease_subject(arena, occupancy.queue.first));
    if (!placing->knows_unusable)
        placing->unusable = checks_of_obstacles(arena, &occupancy);
    placing->knows_unusable = true;
    placing->usage = occupancy.usage;
    block_known_bad(planner);
    boxes_add_to_usage(planner);
    if (placing->restart)
        restart_adjust_usage(planner);
    return true;
}

bool planner_solve(struct planner *planner, struct error *error)
{
    struct placing *placing = &planner->placing;
    struct solve_input input = {.usage = placing->usage,
                                .previous = planner_ranks_to_keep(planner)};
    bool found = planner_solve_for(planner, input, &placing->plan, error);
    return settle_lease(planner, found ? &placing->plan : NULL, error) && found;
}

bool planner_revise(struct planner *planner, bool *changed, struct error *error)
{
    struct placing *placing = &planner->placing;
    int64_t replaced_id = placing->predecessor.id;
    if (!planner_read_occupancy(planner, error))
        return false;
    *changed = placing->predecessor.id != replaced_id ||
               !plan_fits(&placing->plan, placing->usage) ||
               (placing->restart && !restart_keeps_off_closed(planner, &placing->plan));
    if (*changed)
        return planner_solve(planner, error);
    *changed = planner_replace_last_resorts(planner);
    return settle_lease(planner, &placing->plan, error);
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
        .usage = placing->usage, .previous = planner_ranks_to_keep(planner), .explain = true};
    planner_solve_for(planner, input, &(struct plan){0}, error);
    if (placing->queue.first)
        error_note(error, "%s is the first in the queue",
                   lease_subject(error->arena, placing->queue.first));
    if (planner->inputs.cluster->pods)
        error_note(error, "GPUs that the cluster file's `in_use` gives to pods count as busy");
    if (placing->running_id)
        error_note(error,
                   "\"%s\" is already running as placement %" PRId64
                   ", so this run needs devices of its own",
                   planner->inputs.request->name, placing->running_id);
    boxes_explain(planner, error);
    note_bad(&placing->checks, error);
    note_bad(&planner->undrained, error);
    note_bad(&planner->bad, error);
    note_bad(&placing->unusable, error);
    LIST_EACH (overuse, &placing->overuse)
        error_note(error, "GPU %d is fuller than its holds say: %s", overuse->gpu.physical,
                   overuse->reason);
}

size_t planner_runs_ahead(const struct planner *planner)
{
    return planner->placing.queue.runs_ahead;
}

size_t planner_count_undrained(const struct planner *planner)
{
    return planner->undrained.count;
}

bool planner_could_ever_fit(struct planner *planner)
{
    struct solve_input input = {.usage = usage_new(&planner->arena, planner->inputs.cluster)};
    block_bad(input.usage, &planner->undrained);
    LIST_EACH (host, &planner->placing.run.unfit)
        usage_block(input.usage, *host, BLOCK_BUSY);
    return planner_solve_for(planner, input, &(struct plan){0},
                             &(struct error){.arena = &planner->arena});
}

#include "workflow/check/on_demand.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "cuda/host_checker.h"
#include "engine/visibility.h"
#include "store/checks.h"
#include "store/holds.h"
#include "store/placements.h"
#include "workflow/check/remote.h"
#include "workflow/check/specs.h"
#include "workflow/check/verdicts.h"
#include "workflow/holds/marker_sync.h"
#include "workflow/holds/occupancy.h"
#include "workflow/load.h"
#include "workflow/pool/box_markers.h"

struct on_demand {
    struct context *context;
    const struct on_demand_options *options;
    struct store *store;
    struct own_lease *own_lease;

    int64_t id;       // of the placement, or 0
    struct plan plan; // has no request if there is nothing to test
    struct device_checks skipped;
    struct check_history history;
    struct check_options check;
};

static void skip(struct on_demand *on_demand, const struct cluster *cluster, struct device device,
                 const char *result, const char *why)
{
    struct arena *arena = on_demand->context->arena;
    struct device_check check = {.device = cluster_device_ref(cluster, device)};
    check_add_finding(arena, &check, (struct finding){"start", result, .detail = why});
    LIST_ADD(arena, &on_demand->skipped, check);
}

static void skip_taken(struct on_demand *on_demand, const struct usage *usage, struct device gpu)
{
    int64_t holder = usage_gpu(usage, gpu.host, gpu.physical).holder;
    skip(on_demand, usage->cluster, gpu, "busy",
         holder > 0 ? text_format(usage->arena, "placement %" PRId64 " holds it", holder)
                    : "another dpengine has it, or is waiting for it");
}

// No run can change its lease until reserve().
static bool read_occupancy(struct on_demand *on_demand, const struct request *request,
                           const struct cluster *cluster, struct occupancy *occupancy,
                           struct error *error)
{
    struct arena *arena = on_demand->context->arena;
    // A placement keeps its devices whoever waits.
    struct lease queue_entry = {0};
    if (!on_demand->id) {
        const struct problem *problem = problem_new(arena, request, cluster, error);
        if (!problem)
            return false;
        queue_entry = queue_entry_of(arena, problem, on_demand->context->store_path);
    }
    struct occupancy_query query = {.store = on_demand->store,
                                    .cluster = cluster,
                                    .machine = on_demand->check.machine,
                                    .own_placement = on_demand->id,
                                    .own_lease = on_demand->own_lease,
                                    .queue_entry = &queue_entry};
    return occupancy_read(arena, &query, occupancy, error);
}

static bool reserve(struct on_demand *on_demand, struct error *error)
{
    struct own_lease *own = on_demand->own_lease;
    const struct plan *plan = &on_demand->plan;
    if (!plan->request) {
        own_lease_drop(own);
        return true;
    }
    if (!own_lease_hold(own, plan, error))
        return false;
    if (own_lease_was_overtaken(own)) {
        error_fail(error, STATUS_SYSTEM, "another dpengine took GPUs at the same moment");
        return error_help(error, "check again");
    }
    return store_reserve(on_demand->store, plan, own_lease_current(own)->run_identity, error);
}

static struct request *plain_request(struct arena *arena, uint32_t tasks)
{
    struct request *request = NEW(arena, struct request);
    request->name = "check";
    LIST_ADD(arena, &request->jobs, job_plain(arena, "check", tasks, 1));
    return request;
}

// A plan with a task on each free GPU, or on the CPU of a host that shows none.
static void choose_free(struct on_demand *on_demand, const struct occupancy *occupancy)
{
    const struct usage *usage = occupancy->usage;
    struct arena *arena = on_demand->context->arena;
    const struct cluster *cluster = usage->cluster;
    struct gpu_list visible = cluster_kind(cluster, 0)->visible;
    LIST(struct device) chosen = {0};
    if (visible.count == 0)
        LIST_ADD(arena, &chosen, (struct device){.physical = NO_GPU});
    for (uint32_t id = 0; id < visible.count; id++) {
        struct device gpu = {0, visible.physical[id], (uint16_t)id};
        struct gpu_use use = usage_gpu(usage, 0, gpu.physical);
        // A GPU that the driver cannot reach is tested, so that it fails and is drained.
        const struct obstacle *obstacle = occupancy_obstacle(occupancy, gpu);
        if (use.share > 0 || use.block == BLOCK_QUEUED)
            skip_taken(on_demand, usage, gpu);
        else if (obstacle && obstacle->kind == OBSTACLE_PROCESS)
            skip(on_demand, cluster, gpu, "busy", obstacle->reason);
        else if (use.block == BLOCK_DRAINED && !on_demand->options->drained_too)
            skip(on_demand, cluster, gpu, "unchecked", "it is drained; --drained tests it too");
        else
            LIST_ADD(arena, &chosen, gpu);
    }
    if (chosen.count > 0) {
        on_demand->plan = plan_new(arena, plain_request(arena, chosen.count), cluster);
        on_demand->plan.jobs[0].devices = chosen.items;
    }
}

static bool take_free(struct on_demand *on_demand, struct error *error)
{
    struct arena *arena = on_demand->context->arena;
    const struct machine *machine = on_demand->check.machine = machine_discover(arena, error);
    if (!machine)
        return false;
    struct cluster *cluster = machine_cluster(arena, machine, on_demand->context->host);
    if (!visibility_narrow_local(arena, cluster, getenv("CUDA_VISIBLE_DEVICES"),
                                 &machine->cuda_order, error) ||
        !store_begin_writing(on_demand->store, error))
        return false;
    struct occupancy occupancy;
    if (!read_occupancy(on_demand, plain_request(arena, 1), cluster, &occupancy, error))
        return false;
    choose_free(on_demand, &occupancy);
    return reserve(on_demand, error);
}

// A placement that has ended may have lost GPUs to others, and one that is held to another check.
static void skip_lost(struct on_demand *on_demand, const struct usage *others)
{
    const struct cluster *cluster = others->cluster;
    struct usage *own = usage_new(others->arena, cluster);
    plan_hold(&on_demand->plan, own, 0);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        for (uint32_t i = 0; i < cluster_kind(cluster, host)->gpus->count; i++) {
            uint32_t share = usage_gpu(own, host, i).share;
            if (share > 0 && share + usage_gpu(others, host, i).share > WHOLE_GPU)
                skip_taken(on_demand, others, (struct device){host, (int16_t)i, 0});
        }
    }
}

static bool take_placement(struct on_demand *on_demand, struct error *error)
{
    const struct context *context = on_demand->context;
    const char *ref = on_demand->options->ref;
    struct placement_row row;
    struct placement placement;
    // An unknown REF must not create a store.
    if (!store_begin_reading(on_demand->store, error) ||
        !store_find(on_demand->store, ref, &row, error) || !store_commit(on_demand->store, error) ||
        !store_begin_writing(on_demand->store, error) ||
        !store_find(on_demand->store, ref, &row, error) ||
        !placement_load(context, on_demand->store, ref, &placement, error))
        return false;
    on_demand->id = placement.id;
    on_demand->plan = placement.plan;
    if (row.machine_id && context->machine_id && !text_equal(row.machine_id, context->machine_id) &&
        cluster_match_host(placement.plan.cluster, row.machine) ==
            placement.plan.cluster->local_host &&
        placement.plan.cluster->local_host != NO_HOST) {
        error_fail(error, STATUS_INPUT,
                   "placement %" PRId64 " was made on another machine called %s", row.id,
                   row.machine);
        return error_help(error, "check it there");
    }

    // Whoever holds a GPU may start on it at any moment, by a launcher of their own.
    bool held = !row.ended_at, is_anothers = !text_equal(row.user, context->user) && getuid() != 0;
    on_demand->check.in_use = held;
    on_demand->check.running = row.running || (held && is_anothers);
    if (on_demand->check.running)
        return true;
    struct occupancy occupancy;
    if (!read_occupancy(on_demand, placement.plan.request, placement.plan.cluster, &occupancy,
                        error))
        return false;
    skip_lost(on_demand, occupancy.usage);
    return reserve(on_demand, error);
}

// A device that could not be tested keeps the placement's earlier verdict.
static bool record(struct on_demand *on_demand, struct device_checks *results, bool drain,
                   struct error *error)
{
    struct arena *arena = on_demand->context->arena;
    struct store *store = on_demand->store;
    struct device_checks tested = {0}, untested = {0}, to_drain = {0};
    if (drain)
        to_drain = check_lay_blame(arena, on_demand->plan.cluster, results, true);
    LIST_EACH (check, results) {
        bool decided = check->verdict != VERDICT_UNCHECKED && check->verdict != VERDICT_BUSY;
        LIST_ADD(arena, decided ? &tested : &untested, *check);
    }
    if (!(store_begin_writing(store, error) && store_unreserve(store, error) &&
          store_add_checks(store, on_demand->id, &tested, error) &&
          store_add_checks(store, 0, &untested, error) &&
          verdicts_drain(arena, store, on_demand->plan.cluster, &to_drain, error)))
        return false;
    struct error warning = {.arena = arena};
    if (!markers_publish(on_demand->context, arena, store, &warning))
        on_demand->context->on_warning(&warning);
    if (!store_commit(store, error))
        return false;
    box_markers_show_drains(on_demand->context, store, on_demand->plan.cluster, &to_drain);
    return true;
}

// Inside an allocation, no other host is even asked.
static void skip_unreached(struct on_demand *on_demand, const struct device_checks *results)
{
    const struct plan *plan = &on_demand->plan;
    const struct cluster *cluster = plan->cluster;
    bool *told = NEW_ARRAY(on_demand->context->arena, bool, cluster->hosts.count);
    LIST_EACH (check, results)
        told[cluster_find_host(cluster, check->device.host)] = true;
    struct check_spec **specs =
        check_specs_of_plan(on_demand->context->arena, plan, &on_demand->check, NO_HOST);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        if (!specs[host] || told[host])
            continue;
        LIST_EACH (target, &specs[host]->targets)
            if (!target->done)
                skip(on_demand, cluster, (struct device){host, (int16_t)target->physical, 0},
                     "unchecked", "its host cannot be reached from here");
    }
}

// A planner passes such a host over. This placement has it already, so its GPUs fail, undrained.
static void fail_unusable_hosts(struct on_demand *on_demand, struct device_checks *results)
{
    struct arena *arena = on_demand->context->arena;
    const struct cluster *cluster = on_demand->plan.cluster;
    struct check_spec **specs =
        check_specs_of_plan(arena, &on_demand->plan, &on_demand->check, NO_HOST);
    for (size_t i = 0, count = results->count; i < count; i++) {
        struct device_check *host = &results->items[i];
        if (!check_is_of_host(host) ||
            !(check_find(host, "driver", "busy") || check_find(host, "answer", "busy")))
            continue;
        host->verdict = VERDICT_HOST;
        host->reason = NULL;
        host->findings.items[0].result = "failed";
        const struct check_spec *spec = specs[cluster_find_host(cluster, host->device.host)];
        LIST_EACH (target, &spec->targets) {
            struct device_check gpu = {.device = {spec->host, target->uuid, target->physical}};
            check_blame_host(&gpu);
            if (!target->done)
                LIST_ADD(arena, results, gpu);
        }
    }
}

static bool take_and_check(struct on_demand *on_demand, struct device_checks *results,
                           struct error *error)
{
    struct arena *arena = on_demand->context->arena;
    const struct plan *plan = &on_demand->plan;
    if (!(on_demand->options->ref ? take_placement : take_free)(on_demand, error) ||
        (plan->cluster && !launcher_refuse_example(plan->cluster, error)) ||
        (plan->request && !verdicts_read_history(arena, on_demand->store, plan, false,
                                                 &on_demand->history, error)) ||
        !store_commit(on_demand->store, error))
        return false;
    if (!plan->request)
        return true;
    if (remote_check_plan(arena, launcher_for(plan->cluster, true), plan, &on_demand->check,
                          results, error)) {
        fail_unusable_hosts(on_demand, results);
        skip_unreached(on_demand, results);
        return record(on_demand, results, true, error);
    }
    if (error->status == STATUS_CHECK_FAILED)
        record(on_demand, results, false, &(struct error){.arena = arena});
    return false;
}

bool check_on_demand(struct context *context, const struct on_demand_options *options,
                     struct device_checks *results, struct error *error)
{
    struct on_demand on_demand = {context, options, .store = context_store(context)};
    on_demand.check = (struct check_options){.level = options->level,
                                             .done = &on_demand.skipped,
                                             .history = &on_demand.history,
                                             .lists_ports = true,
                                             .progress = options->progress,
                                             .context = options->context};
    on_demand.own_lease = own_lease_new(context->arena, error);
    if (!on_demand.own_lease)
        return false;
    markers_settle(context, on_demand.store, true);
    bool done = take_and_check(&on_demand, results, error);
    store_close(on_demand.store);
    own_lease_drop(on_demand.own_lease);
    LIST_EACH (check, &on_demand.skipped)
        LIST_ADD(context->arena, results, *check);
    return done;
}

static bool require_free(const struct on_demand *on_demand, struct error *error)
{
    if (on_demand->check.running) {
        error_fail(error, STATUS_INPUT, "placement %" PRId64 " is running, or is another user's",
                   on_demand->id);
        return error_help(error, "test it when it has ended, or give --pairs to `dpengine run`");
    }
    if (!on_demand->skipped.count)
        return true;
    const struct device_check *taken = on_demand->skipped.items;
    error_fail(error, STATUS_NO_PLAN, "GPU %d of %s is not free to be tested: %s",
               taken->device.physical, taken->device.host, taken->findings.items[0].detail);
    return error_help(error, "hold the hosts first, with `dpengine plan`");
}

bool check_borrow_placement(struct context *context, const char *ref, placement_test *test,
                            void *test_context, struct error *error)
{
    struct on_demand on_demand = {context, &(struct on_demand_options){.ref = ref},
                                  .store = context_store(context)};
    struct store *store = on_demand.store;
    if (!(on_demand.own_lease = own_lease_new(context->arena, error)))
        return false;
    markers_settle(context, store, true);
    bool taken = take_placement(&on_demand, error) && require_free(&on_demand, error) &&
                 store_commit(store, error);
    bool done =
        taken && test(test_context, &(struct placement){.id = on_demand.id, .plan = on_demand.plan},
                      on_demand.own_lease, error);
    // If this fails, the reservation still ends with this process.
    struct error ignored = {.arena = context->arena};
    if (taken && store_begin_writing(store, &ignored) && store_unreserve(store, &ignored))
        store_commit(store, &ignored);
    store_close(store);
    own_lease_drop(on_demand.own_lease);
    return done;
}

// The first plan is found without locking the store, since a large one takes a while. Then each
// round is one transaction, which revises the plan if it must and either records it or reserves its
// devices for a check. Checks too run unlocked, and a device that fails one is drained before the
// next round, unless its host may yet prove to be the cause.
#include "workflow/plan/planner.h"

#include "os/clock.h"
#include "store/attempts.h"
#include "store/runs.h"
#include "workflow/check/check.h"
#include "workflow/check/remote.h"
#include "workflow/check/verdicts.h"
#include "workflow/holds/marker_sync.h"
#include "workflow/plan/attempts.h"
#include "workflow/plan/boxes.h"
#include "workflow/plan/default_limits.h"
#include "workflow/plan/local_host.h"
#include "workflow/plan/overrides.h"
#include "workflow/pods.h"
#include "workflow/slurm/host_order.h"

// A fault that follows the job from device to device must not drain a whole cluster.
enum { MOST_ROUNDS = 32 };

// For so long, the next run of the same planner may go by GPUs that were found without a process.
#define MACHINE_SECONDS 0.5

struct planner *planner_open(struct context *context, const struct plan_options *options,
                             struct error *error)
{
    struct planner *planner = NEW(context->arena, struct planner);
    *planner = (struct planner){.context = context, .options = *options};
    if (!inputs_read(context, options, &planner->inputs, error))
        return NULL;
    planner->machine_good_until = clock_seconds() + MACHINE_SECONDS;
    overrides_apply(context->arena, options, &planner->inputs);
    if (!default_limits_apply(context, options, &planner->inputs, error))
        return NULL;
    planner->store = context_store(context);
    planner->problem =
        problem_new(context->arena, planner->inputs.request, planner->inputs.cluster, error);
    if (planner->problem && boxes_open(planner, error) &&
        pods_release_finished(context, planner->store, planner->inputs.cluster, options->dry_run,
                              error))
        return planner;
    if (error->status == STATUS_NO_PLAN)
        planner_record_refusal(planner, error);
    planner_close(planner);
    return NULL;
}

void planner_close(struct planner *planner)
{
    boxes_close(planner);
    store_close(planner->store);
    arena_free(&planner->arena);
    arena_free(&planner->machine_arena);
    arena_free(&planner->bad_arena);
    LIST_EACH (arena, &planner->kept_arenas)
        arena_free(arena);
}

static enum launcher_kind launcher_of(const struct planner *planner)
{
    return launcher_for(planner->inputs.cluster, planner->placing.run.own_lease);
}

static const char *run_identity_of(const struct planner *planner)
{
    const struct own_lease *own_lease = planner->placing.lease;
    return own_lease ? own_lease_current(own_lease)->run_identity : NULL;
}

struct footprint {
    bool on_this_machine, on_its_gpus;
    bool takes_room; // has something that others could not have too
};

static struct footprint footprint_of(const struct plan *plan)
{
    struct footprint footprint = {0};
    for (uint32_t j = 0; j < plan->request->jobs.count; j++) {
        const struct job *job = &plan->request->jobs.items[j];
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++) {
            struct device device = plan->jobs[j].devices[i];
            bool is_local = device.host == plan->cluster->local_host;
            footprint.on_this_machine |= is_local;
            footprint.on_its_gpus |= is_local && device.physical != NO_GPU;
            footprint.takes_room |= device.physical != NO_GPU || job->cpus || job->host_memory;
        }
    }
    LIST_EACH (spare, &plan->spares) {
        footprint.on_this_machine |= spare->host == plan->cluster->local_host;
        footprint.on_its_gpus |= spare->host == plan->cluster->local_host && spare->gpus.count;
    }
    return footprint;
}

static bool needs_check(const struct planner *planner)
{
    return !planner->options.no_check && (launcher_of(planner) != LAUNCHER_NONE ||
                                          footprint_of(&planner->placing.plan).on_this_machine);
}

static struct placement unrecorded_placement(struct planner *planner)
{
    const struct placing *placing = &planner->placing;
    struct placement placement = {.user = planner->context->user,
                                  .plan = placing->plan,
                                  .checks = placing->checks,
                                  .reaches_other_hosts = launcher_of(planner) != LAUNCHER_NONE,
                                  .replaced_id = placing->predecessor.id};
    placement.results = plan_results(&planner->arena, &placement.plan);
    placement.results.in_slurm_order =
        host_order_is_slurms(planner->context, placement.plan.cluster);
    if (placement.replaced_id) {
        struct rank_map rank_map = rank_map_of_plan(&planner->arena, &placing->plan);
        placement.moves =
            rank_map_moves(&planner->arena, &placing->predecessor.rank_map, &rank_map);
    }
    return placement;
}

static void tell_of_drains(struct planner *planner, const struct device_checks *to_drain)
{
    const struct plan_run *run = &planner->placing.run;
    box_markers_show_drains(planner->context, planner->store, planner->inputs.cluster, to_drain);
    LIST_EACH (check, to_drain) {
        context_notice(planner->context, "%s; it is now drained",
                       verdict_sentence(&planner->arena, check));
        if (run->on_drain)
            run->on_drain(run->context, check);
    }
}

// A marker that cannot be written must not cost a run its start, nor the store a drain.
static bool publish(struct planner *planner, bool is_needed, struct error *error)
{
    struct error failure = {.arena = error->arena};
    if (markers_publish(planner->context, &planner->arena, planner->store,
                        is_needed ? error : &failure))
        return true;
    if (!is_needed)
        planner->context->on_warning(&failure);
    return !is_needed;
}

// Ends the transaction.
static bool record(struct planner *planner, struct placement *placement, struct error *error)
{
    const struct plan_run *run = &planner->placing.run;
    const struct restart *restart = planner->placing.restart;
    struct recording recording = {
        .inputs = planner->inputs.for_store,
        .is_held_plan =
            restart ? planner->is_on_held_plan : !run->own_lease || planner->placing.predecessor.id,
        .command = run->command,
        .run_identity = run->own_lease ? run_identity_of(planner) : NULL,
        .run_id = run->id,
        .moves_from = restart ? planner->current.id : 0,
        .keeps_attempt = restart && !restart->end,
    };
    struct device_checks to_drain =
        check_lay_blame(&planner->arena, planner->inputs.cluster, &planner->placing.checks, true);
    *placement = unrecorded_placement(planner);
    if (!verdicts_drain(&planner->arena, planner->store, planner->inputs.cluster, &to_drain,
                        error) ||
        (restart && restart->end &&
         !store_end_attempt(planner->store, planner->current.id, restart->end, error)) ||
        !store_record(planner->store, placement, &recording, error) ||
        (!run->id && run->log_path &&
         !store_set_run_log(planner->store, placement->run_id, run->log_path, error)) ||
        !publish(planner, recording.is_held_plan && footprint_of(&placement->plan).on_its_gpus,
                 error) ||
        !boxes_publish(planner, recording.is_held_plan ? &placement->plan : NULL, error))
        return false;
    if (planner->plan_lease)
        own_lease_drop(planner->plan_lease);
    if (!store_commit(planner->store, error))
        return false;
    planner->current = *placement;
    planner->is_on_held_plan = recording.is_held_plan;
    planner->arena_has_placement = true;
    if (placement->replaced_id)
        markers_settle(planner->context, planner->store, false);
    boxes_after_record(planner);
    tell_of_drains(planner, &to_drain);
    return true;
}

bool planner_run_checks(struct planner *planner, const struct check_options *options,
                        struct device_checks *results, struct error *error)
{
    const struct plan_run *run = &planner->placing.run;
    struct arena *arena = &planner->arena;
    const struct plan *plan = &planner->placing.plan;
    return run->check
               ? run->check(run->context, arena, plan, options, results, error)
               : remote_check_plan(arena, launcher_of(planner), plan, options, results, error);
}

// Ends the transaction, then checks the devices that are new to this placing.
static bool reserve_and_check(struct planner *planner, struct device_checks *results,
                              struct error *error)
{
    struct placing *placing = &planner->placing;
    struct arena *arena = &planner->arena;
    const struct plan *plan = &placing->plan;
    const struct machine *machine = planner->inputs.machine;
    enum launcher_kind launcher_kind = launcher_of(planner);
    struct check_history history = {0};
    struct footprint footprint = footprint_of(plan);
    if (footprint.on_its_gpus && !local_host_matches(plan->cluster, machine, error))
        return false;
    if (footprint.takes_room &&
        (!store_reserve(planner->store, plan, run_identity_of(planner), error) ||
         !planner_accept_with_reservation(planner, error)))
        return false;
    if (!verdicts_read_history(arena, planner->store, plan, launcher_kind == LAUNCHER_NONE,
                               &history, error) ||
        !store_commit(planner->store, error))
        return false;
    if (placing->run.on_reserved && !placing->restart)
        placing->run.on_reserved(placing->run.owner);
    placing->tried = rank_map_of_plan(arena, plan);
    placing->kept_spares = plan->spares;

    // Between attempts, what was discovered of this machine is out of date.
    struct device_checks done = placing->restart ? restart_checks_done(planner) : placing->checks;
    struct check_options options = {.level = CHECK_QUICK,
                                    .done = &done,
                                    .history = &history,
                                    .machine = placing->restart ? NULL : machine,
                                    .in_use = placing->predecessor.in_use};
    bool described_truly = planner_run_checks(planner, &options, results, error);
    checks_merge(arena, &placing->checks, results);
    // A spare that has lost a GPU since its first check must not end the run.
    return described_truly || (placing->restart && error->status == STATUS_CHECK_FAILED);
}

bool planner_commit_drains(struct planner *planner, const struct device_checks *to_drain,
                           struct error *error)
{
    if (!verdicts_drain(&planner->arena, planner->store, planner->inputs.cluster, to_drain,
                        error) ||
        (to_drain->count &&
         !(publish(planner, false, error) && boxes_publish(planner, NULL, error))) ||
        !store_commit(planner->store, error))
        return false;
    tell_of_drains(planner, to_drain);
    return true;
}

bool planner_drain_failed(struct planner *planner, bool is_final, struct error *error)
{
    struct device_checks to_drain = check_lay_blame(&planner->arena, planner->inputs.cluster,
                                                    &planner->placing.checks, is_final);
    return !to_drain.count || (store_begin_writing(planner->store, error) &&
                               planner_commit_drains(planner, &to_drain, error));
}

static bool has_last_resort(const struct device_checks *checks)
{
    LIST_EACH (check, checks)
        if (check->last_resort)
            return true;
    return false;
}

// Inside a writing transaction.
static bool bring_up_to_date(struct planner *planner, bool must_revise, bool *changed,
                             struct error *error)
{
    if ((must_revise || has_last_resort(&planner->placing.checks) ||
         store_changed(planner->store)) &&
        !planner_revise(planner, changed, error))
        return false;
    struct own_lease *own_lease = planner->placing.lease;
    for (bool again = false; own_lease && own_lease_was_overtaken(own_lease); *changed |= again)
        if (!planner_revise(planner, &again, error))
            return false;
    return true;
}

// Begins a writing transaction in which the plan fits. Other boxes are asked outside of one.
static bool begin_round(struct planner *planner, bool found_bad, bool *changed, struct error *error)
{
    for (;; found_bad = false, *changed = true) {
        if (!store_begin_writing(planner->store, error))
            return false;
        bool is_revised = false, found = bring_up_to_date(planner, found_bad, &is_revised, error);
        *changed |= is_revised;
        if (found && (!is_revised || boxes_have_granted(planner)))
            return true;
        if (!boxes_choose(planner, found, error))
            return false;
    }
}

bool planner_check_and_record(struct planner *planner, struct placement *placement,
                              struct error *error)
{
    bool is_checked = false, found_bad = false;
    // A last check that finds nothing still needs a round to record its plan.
    for (int round = 0; round < MOST_ROUNDS + !found_bad; round++) {
        bool changed = false;
        if (!begin_round(planner, found_bad, &changed, error))
            return false;
        struct own_lease *own_lease = planner->placing.lease;
        if (own_lease && !own_lease_leave_queue(own_lease, error))
            return false;
        if ((is_checked && !changed) || !needs_check(planner))
            return record(planner, placement, error);

        struct device_checks results = {0};
        if (!reserve_and_check(planner, &results, error) ||
            !planner_drain_failed(planner, false, error))
            return false;
        is_checked = true;
        found_bad =
            verdicts_count(&results, VERDICT_FAILED) || verdicts_count(&results, VERDICT_BUSY);
    }
    error_fail(error, STATUS_CHECK_FAILED, "each of %d plans in a row had a bad or busy device",
               MOST_ROUNDS);
    return error_help(
        error,
        "`dpengine history --checks` lists what was found; look for a cause that they share");
}

// While a plan's GPUs on this machine are chosen and checked, a lease keeps them from other stores.
static bool choose_lease(struct planner *planner, struct error *error)
{
    struct placing *placing = &planner->placing;
    const struct cluster *cluster = planner->inputs.cluster;
    placing->lease = placing->run.own_lease;
    bool has_gpus_here =
        cluster->local_host != NO_HOST && cluster_kind(cluster, cluster->local_host)->gpus->count;
    if (placing->lease || planner->options.dry_run || !(has_gpus_here || planner->boxes))
        return true;
    return (placing->lease = planner->plan_lease = own_lease_new(planner->context->arena, error));
}

// One commit both ends the last run and starts this one. A plan for one host is quick to find, so
// that too is done inside the transaction.
static bool end_last_and_place(struct planner *planner, struct placement *placement,
                               struct error *error)
{
    struct own_lease *own_lease = planner->placing.lease;
    if (!store_begin_writing(planner->store, error) ||
        !store_end_run(planner->store, planner->ended_placement, &planner->ended_as, error) ||
        !planner_read_occupancy(planner, error) || !planner_solve(planner, error))
        return false;
    for (bool changed; own_lease_was_overtaken(own_lease);)
        if (!planner_revise(planner, &changed, error))
            return false;
    if (!own_lease_leave_queue(own_lease, error) || !record(planner, placement, error))
        return false;
    planner->ended_placement = 0;
    return true;
}

bool planner_find_plan(struct planner *planner, struct error *error)
{
    return store_begin_reading(planner->store, error) && planner_read_occupancy(planner, error) &&
           store_commit(planner->store, error) && planner_solve(planner, error);
}

static bool place(struct planner *planner, struct placement *placement, struct error *error)
{
    markers_settle(planner->context, planner->store, !planner->options.dry_run);
    if (!choose_lease(planner, error))
        return false;
    if (planner->ended_placement)
        return end_last_and_place(planner, placement, error);
    boxes_begin(planner);
    if (!boxes_choose(planner, planner_find_plan(planner, error), error))
        return false;
    if (!planner->options.dry_run)
        return planner_check_and_record(planner, placement, error);
    *placement = unrecorded_placement(planner);
    return true;
}

// A run that may wait gets no lesser GPU, unless it could never fit without one.
static void rule_out_lesser_gpus(struct planner *planner)
{
    const struct problem *any = planner->problem;
    if (!any->gpu_classes)
        return;
    struct problem *whole = problem_copy(planner->context->arena, any);
    whole->most_on_lesser = 0;
    planner->problem = whole;
    if (!planner_could_ever_fit(planner))
        planner->problem = any;
}

static bool has_processes(const struct machine *machine)
{
    for (uint32_t i = 0; i < machine->kind.gpus->count; i++)
        if (machine->states[i].processes.count)
            return true;
    return false;
}

// Processes come and go while a run waits, and between runs.
static bool look_at_machine(struct planner *planner, struct error *error)
{
    const struct machine *machine = planner->inputs.machine;
    if (!machine || (clock_seconds() < planner->machine_good_until &&
                     !(planner->has_placed && has_processes(machine))))
        return true;
    struct arena arena = {0};
    if (!(machine = machine_discover(&arena, error))) {
        arena_free(&arena);
        return false;
    }
    arena_free(&planner->machine_arena);
    planner->machine_arena = arena;
    planner->inputs.machine = machine;
    planner->machine_good_until = clock_seconds() + MACHINE_SECONDS;
    return true;
}

// After a failure the copy looks for itself, and reports it.
double planner_look_at_machine(struct planner *planner)
{
    if (!planner->inputs.machine)
        return clock_seconds() + MACHINE_SECONDS;
    if (has_processes(planner->inputs.machine))
        planner->machine_good_until = 0;
    look_at_machine(planner, &(struct error){.arena = planner->context->arena});
    return planner->machine_good_until;
}

bool planner_place(struct planner *planner, const struct plan_run *run, struct placement *placement,
                   struct error *error)
{
    if (run->own_lease && !launcher_refuse_example(planner->inputs.cluster, error))
        return false;
    if (run->will_retry && !planner->has_placed)
        rule_out_lesser_gpus(planner);
    planner->run = run;
    arena_free(&planner->arena);
    planner->arena_has_placement = false;
    planner->placing = (struct placing){.run = *run};
    planner->bad = (struct device_checks){0};
    planner->note_alive_at = 0;
    if (!look_at_machine(planner, error))
        return false;
    planner->has_placed = true;

    if (place(planner, placement, error))
        return true;
    store_rollback(planner->store);
    planner->machine_good_until = 0;
    planner_record_last_end(planner);
    if (planner->plan_lease)
        own_lease_drop(planner->plan_lease);
    if (error->status == STATUS_SYSTEM && planner->plan_lease) // its marker may be written already
        markers_settle(planner->context, planner->store, true);
    planner_give_up(planner, error);
    if (run->will_retry && error->status == STATUS_NO_PLAN)
        boxes_wait(planner);
    else
        planner_end_logins(planner);
    return false;
}

const struct request *planner_request(const struct planner *planner)
{
    return planner->inputs.request;
}

const struct machine *planner_machine(const struct planner *planner)
{
    return planner->inputs.machine;
}

const struct usage *planner_usage(const struct planner *planner)
{
    return planner->placing.usage;
}

#include "engine/solver/attempt.h"

#include <string.h>

#include "engine/score/cost.h"
#include "engine/solver/construct.h"
#include "engine/solver/host_order.h"
#include "engine/solver/polish.h"
#include "engine/solver/repair.h"

enum { MOST_ORDERS = 4, THOROUGH_STEPS = 20000000, QUICK_STEPS = 300000 };
enum { LEAST_ALLOWANCE = 30000000, ALLOWANCE_PER_RANK = 160, SETUP_PER_RANK = 6 };

static bool place_by_repair(struct state *state, const struct formers *formers, bool thorough)
{
    for (enum repair_style style = REPAIR_KEEP_FIRST; style <= REPAIR_WHAT_CAN_BE && formers->count;
         style++) {
        const struct crew *stuck = NULL;
        if (repair_place(state, formers, state->tree.regions[ROOT_DOMAIN], style) &&
            construct_plan(state, thorough, &stuck))
            return true;
        state_clear(state);
    }
    return false;
}

// After a fresh start, which may have been needed only to let new replicas choose first, lets the
// old ones go back to what is left of their devices.
static void return_to_former(struct state *state, const struct formers *formers)
{
    struct formers fresh = {0};
    LIST_EACH (former, formers) {
        LIST_ADD(state->arena, &fresh,
                 former_of_state(state->arena, state, former->crew, former->replica));
        state_unplace_replica(state, former->crew, former->replica);
    }
    if (repair_place(state, formers, state->tree.regions[ROOT_DOMAIN], REPAIR_KEEP_FIRST))
        return;
    LIST_EACH (former, &fresh)
        state_place_replica(state, former->crew, former->replica, former->devices);
}

// A job that found no room goes first the next time.
static bool place_by_construction(struct state *state, bool thorough, struct attempt *attempt)
{
    const struct crew *stuck = NULL;
    for (size_t tries = 0; tries < MIN(state->crews.count, MOST_ORDERS); tries++) {
        if (construct_plan(state, thorough, &stuck))
            return true;
        if ((attempt->counted = shortage_find(state, stuck, &attempt->shortage)))
            break;
    }
    return false;
}

static enum outcome place_by_search(struct state *state, bool thorough)
{
    struct seats seats = {0};
    LIST_EACH (crew, &state->crews)
        for (uint32_t replica = 0; replica < crew->replicas; replica++)
            search_add_replica(state->arena, state, crew, replica, &seats);
    return search_place(state, &(struct search_task){seats.items, seats.count,
                                                     state->tree.regions[ROOT_DOMAIN], NO_HOST,
                                                     thorough ? THOROUGH_STEPS : QUICK_STEPS});
}

// A single replica in one host was seated exactly, and the best of the hosts was taken. With more
// than 8 ranks, on hosts where all GPUs are equally far apart, the search would only spend its
// budget.
static bool is_settled(const struct state *state)
{
    const struct crew *crew = state->crews.items;
    if (state->crews.count > 1 || crew->replicas > 1 || !crew->alike)
        return false;
    const struct device *devices = state->plan.jobs[crew->owner].devices;
    bool one_host = true, flat = true;
    for (uint32_t rank = 0; rank < crew->ranks; rank++) {
        one_host &= devices[rank].host == devices[0].host;
        flat &= cluster_kind(state->cluster, devices[rank].host)->gpus->nvlink_all;
    }
    return (one_host && (double)state_replica_cost(state, crew, 0) + crew->rounding <=
                            crew->traffic * crew->any_gpu) ||
           (crew->ranks > 8 && flat && crew->meshes.count == 1 &&
            crew->meshes.items[0].mesh->axis_count == 1);
}

static enum outcome place_all(struct state *state, const struct rank_map *previous, bool thorough,
                              struct attempt *attempt)
{
    struct formers formers =
        previous ? formers_of_rank_map(state->arena, state, previous) : (struct formers){0};
    bool placed = place_by_repair(state, &formers, thorough);
    if (!placed && (placed = place_by_construction(state, thorough, attempt)) && thorough)
        return_to_former(state, &formers);
    if (attempt->counted)
        return OUTCOME_IMPOSSIBLE;
    enum outcome outcome = placed ? OUTCOME_PLACED : OUTCOME_GAVE_UP;
    if (polish_applies(state) && (!placed || (thorough && (formers.count || !is_settled(state)))))
        outcome = polish_plan(state, &formers, placed);
    if (outcome != OUTCOME_GAVE_UP)
        return outcome;
    outcome = place_by_search(state, thorough);
    return outcome == OUTCOME_PLACED && thorough && polish_applies(state)
               ? polish_plan(state, &formers, true)
               : outcome;
}

static struct plan copy_plan(struct arena *arena, const struct state *state,
                             const struct request *request)
{
    struct plan plan = plan_new(arena, request, state->cluster);
    for (uint32_t j = 0; j < request->jobs.count; j++) {
        const struct job *job = &request->jobs.items[j];
        const struct crew *crew = &state->crews.items[state->crews.crew_of_job[j]];
        for (size_t replica = 0; replica < job->replicas; replica++)
            memcpy(plan.jobs[j].devices + replica * job->ranks,
                   state->plan.jobs[crew->owner].devices + replica * crew->ranks,
                   job->ranks * sizeof(struct device));
    }
    plan.cost = cost_of_plan(&plan);
    return plan;
}

struct attempt attempt_problem(struct arena *arena, const struct solve_input *input,
                               const struct problem *problem, bool thorough)
{
    struct arena scratch = {0};
    struct attempt attempt = {0};
    struct state *state = state_new(&scratch, problem, input->usage, thorough ? input->room : NULL);
    attempt.outcome = place_all(state, input->previous, thorough, &attempt);
    if (attempt.outcome == OUTCOME_PLACED && arena)
        attempt.plan = copy_plan(arena, state, input->problem->request);
    if (attempt.outcome == OUTCOME_PLACED)
        state_clear(state);
    if (attempt.plan.jobs && !input->previous)
        host_order_restore(problem, input->usage, &attempt.plan);
    attempt.work = state->work;
    arena_free(&scratch);
    return attempt;
}

static uint64_t size_of(const struct problem *problem)
{
    uint64_t size = problem->cluster->hosts.count;
    LIST_EACH (job, &problem->request->jobs)
        size += (uint64_t)job->replicas * job->ranks;
    return size;
}

uint64_t attempt_allowance(const struct problem *problem)
{
    return MAX(LEAST_ALLOWANCE, ALLOWANCE_PER_RANK * size_of(problem));
}

bool attempt_fits(const struct solve_input *input, const struct problem *problem,
                  uint64_t *allowance)
{
    if (!*allowance)
        return false;
    struct attempt attempt = attempt_problem(NULL, input, problem, false);
    *allowance -= MIN(*allowance, attempt.work + SETUP_PER_RANK * size_of(problem));
    return attempt.outcome == OUTCOME_PLACED;
}

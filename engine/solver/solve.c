#include "engine/solver/solve.h"

#include "engine/packing/packer.h"
#include "engine/score/cost.h"
#include "engine/solver/concession.h"
#include "engine/solver/refusal/explain.h"
#include "engine/solver/soften.h"

static enum packer_answer ask_room(struct arena *arena, const struct solve_input *input,
                                   struct plan *plan)
{
    const struct request *request = input->problem->request;
    if (!input->room || input->previous || request->jobs.count > 1 ||
        request->jobs.items->replicas * request->jobs.items->tasks > 1)
        return PACKER_DOES_NOT_APPLY;
    *plan = plan_new(arena, request, input->problem->cluster);
    enum packer_answer answer = packer_place_task(input->room, input->problem, plan);
    if (answer == PACKER_PLACED)
        plan->cost = cost_of_plan(plan);
    return answer;
}

// Puts what merging gave up before what placing did.
static bool finish(struct arena *arena, const struct problem *problem, struct plan *plan)
{
    struct relaxations in_placing = plan->relaxed;
    plan->relaxed = (struct relaxations){0};
    LIST_EACH (relaxation, &problem->relaxed)
        LIST_ADD(arena, &plan->relaxed, *relaxation);
    LIST_EACH (relaxation, &in_placing)
        LIST_ADD(arena, &plan->relaxed, *relaxation);
    LIST_EACH (notice, &problem->notices)
        LIST_ADD(arena, &plan->notices, *notice);
    return true;
}

bool solve(struct arena *arena, const struct solve_input *input, struct plan *plan,
           struct error *error)
{
    const struct problem *problem = input->problem;
    enum packer_answer answer = ask_room(arena, input, plan);
    if (answer == PACKER_PLACED)
        return finish(arena, problem, plan);
    if (answer == PACKER_FULL && !input->explain && !problem->request->soft)
        return error_fail(error, STATUS_NO_PLAN, "no host has room for the task");

    struct attempt attempt = attempt_problem(arena, input, problem, true);
    *plan = attempt.plan;
    if (attempt.outcome == OUTCOME_PLACED ||
        (problem->request->soft && soften_solve(arena, input, plan)))
        return finish(arena, problem, plan);
    if (!input->explain || !problem->request->soft)
        return explain_refusal(input, &attempt, error);

    // What binds is what remains once all that may be given up has been.
    struct arena scratch = {0};
    struct concessions all = concessions_list(&scratch, input, problem->request->soft);
    LIST_EACH (concession, &all)
        concession->given = true;
    struct solve_input eased = *input;
    eased.problem = concessions_apply(&scratch, problem, &all);
    attempt = all.count ? attempt_problem(NULL, &eased, eased.problem, false) : attempt;
    explain_refusal(&eased, &attempt, error);
    arena_free(&scratch);
    return false;
}

#include "engine/solver/solve.h"

#include "engine/solver/attempt.h"

bool solve(struct arena *arena, const struct solve_input *input, struct plan *plan,
           struct error *error)
{
    struct attempt attempt = attempt_problem(arena, input, input->problem, true);
    if (attempt.outcome != OUTCOME_PLACED)
        return error_fail(error, STATUS_NO_PLAN, "the request does not fit");
    *plan = attempt.plan;
    plan->relaxed = input->problem->relaxed;
    plan->notices = input->problem->notices;
    return true;
}

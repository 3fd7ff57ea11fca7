// The solver has four steps, each in the folder of its name. Each may use those before it, and all
// use model/, which has the plan in the making.
//
//   find     finds a plan that keeps every rule, or proves that there is none
//   improve  makes that plan better
//   relax    gives up soft rules if there was no plan, and then finds and improves again
//   explain  says why there is still none, and what would fit
//
// Whichever way a plan was made, it is validated before it is returned.
#include "engine/solver/solve.h"

#include "base/units.h"
#include "engine/score/cost.h"
#include "engine/score/time.h"
#include "engine/solver/explain/explain.h"
#include "engine/solver/find/preferences.h"
#include "engine/solver/improve/improve.h"
#include "engine/solver/relax/relax.h"
#include "engine/solver/validate.h"

// `*kept` starts as the input's problem, and loses the rules that are given up.
static bool make_plan(struct arena *arena, struct arena *scratch, const struct solve_input *input,
                      struct plan *plan, const struct problem **kept, struct error *error)
{
    unsigned soft = input->problem->request->soft;
    // The packer knows nothing of time.
    enum find_outcome one_task = job_takes_time(input->problem->request->jobs.items)
                                     ? OUTCOME_GAVE_UP
                                     : find_one_task(arena, input, plan);
    if (one_task == OUTCOME_PLACED)
        return true;
    if (one_task == OUTCOME_IMPOSSIBLE && !soft && !input->explain)
        return error_fail(error, STATUS_NO_PLAN, "no host has room for the task");

    struct find_result found = find_plan(arena, scratch, input, input->problem);
    if (found.outcome == OUTCOME_PLACED) {
        *plan = improve_plan(arena, input, &found);
        return true;
    }
    // The state is as large as those that the next steps will make.
    arena_free(scratch);
    found = find_result_without_state(found);
    if (soft && relax_plan(arena, scratch, input, plan, kept))
        return true;
    return explain_refusal(input, *kept, &found, error);
}

// Adds the cost, and what merging the request's rules gave up or noticed before the solver began.
static void complete_plan(struct arena *arena, const struct problem *problem, struct plan *plan)
{
    struct relaxations by_solver = plan->relaxed;
    plan->cost = cost_of_plan(plan);
    plan->relaxed = (struct relaxations){0};
    LIST_EACH (relaxation, &problem->relaxed)
        LIST_ADD(arena, &plan->relaxed, *relaxation);
    LIST_EACH (relaxation, &by_solver)
        LIST_ADD(arena, &plan->relaxed, *relaxation);
    LIST_EACH (notice, &problem->notices)
        LIST_ADD(arena, &plan->notices, *notice);
}

// A repair moves the fewest ranks whatever that does to the time, so the time creeps up.
static void notice_slow_repair(struct arena *arena, const struct solve_input *input,
                               struct plan *plan)
{
    const double much_slower = 1.2;
    struct arena scratch = {0};
    struct plan_time time = time_of_plan(&scratch, plan);
    bool could_gain =
        time.seconds > much_slower * time.floor ||
        (time.seconds > 0 && (plan->cluster->nvlink_depth || plan->cluster->kinds.count > 1));
    struct plan fresh;
    if (could_gain && solve(&scratch, &(struct solve_input){input->problem, .usage = input->usage},
                            &fresh, &(struct error){.arena = &scratch})) {
        double seconds = time_of_plan(&scratch, &fresh).seconds;
        if (seconds > 0 && time.seconds > much_slower * seconds)
            LIST_ADD(arena, &plan->notices,
                     text_format(arena,
                                 "keeping ranks in place makes communication take %s s a step; "
                                 "`--fresh` would move them, and take %s s",
                                 units_real(arena, time.seconds, 3),
                                 units_real(arena, seconds, 3)));
    }
    arena_free(&scratch);
}

bool solve(struct arena *arena, const struct solve_input *input, struct plan *plan,
           struct error *error)
{
    struct arena scratch = {0};
    const struct problem *kept = input->problem;
    struct plan made;
    bool solved = make_plan(arena, &scratch, input, &made, &kept, error) &&
                  plan_validate(&made, kept, input->usage, error);
    arena_free(&scratch);
    if (!solved)
        return false;
    complete_plan(arena, input->problem, &made);
    preferences_add_notices(arena, input, &made);
    if (input->previous && !input->is_restart)
        notice_slow_repair(arena, input, &made);
    *plan = made;
    return true;
}

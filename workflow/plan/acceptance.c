#include "workflow/plan/acceptance.h"

#include "store/attempts.h"
#include "store/runs.h"
#include "workflow/plan/planner.h"

static const char *identity_of(const struct plan_run *run)
{
    return own_lease_current(run->own_lease)->run_identity;
}

static bool add_run(struct planner *planner, const struct plan_run *run, int64_t *id,
                    struct error *error)
{
    struct run_row row = {.name = planner_request(planner)->name,
                          .identity = identity_of(run),
                          .command = run->command};
    if (!store_accept_run(planner->store, &row, error) ||
        (run->log_path && !store_set_run_log(planner->store, row.id, run->log_path, error)))
        return false;
    *id = row.id;
    return true;
}

bool planner_accept_with_reservation(struct planner *planner, struct error *error)
{
    struct plan_run *run = &planner->placing.run;
    return !run->own_lease || run->id || add_run(planner, run, &run->id, error);
}

int64_t planner_run_id(const struct planner *planner)
{
    return planner->placing.run.id;
}

static bool finish(struct planner *planner, bool is_written, struct error *error)
{
    if (is_written && store_commit(planner->store, error))
        return true;
    store_rollback(planner->store);
    return false;
}

bool planner_accept(struct planner *planner, struct plan_run *run, struct error *error)
{
    int64_t id = 0;
    if (run->id)
        return true;
    if (!finish(planner,
                store_begin_writing(planner->store, error) && add_run(planner, run, &id, error),
                error))
        return false;
    run->id = planner->placing.run.id = id;
    return true;
}

bool planner_record_log(struct planner *planner, const struct plan_run *run, struct error *error)
{
    return finish(planner,
                  store_begin_writing(planner->store, error) &&
                      store_set_run_log(planner->store, run->id, run->log_path, error),
                  error);
}

// If this fails, the run ends as abandoned once this process has gone.
void planner_end_waiting(struct planner *planner, const struct plan_run *run, enum run_state state,
                         int exit_status, const char *reason)
{
    struct error error = {.arena = planner->context->arena};
    finish(planner,
           store_begin_writing(planner->store, &error) &&
               store_end_waiting_run(planner->store, run->id, state, exit_status, reason, NULL,
                                     &error),
           &error);
}

bool planner_wait_again(struct planner *planner, const struct attempt_end *end, struct error *error)
{
    return finish(planner,
                  store_begin_writing(planner->store, error) &&
                      store_end_run(planner->store, planner->current.id, end, error) &&
                      store_let_run_wait_again(planner->store, planner->run->id,
                                               identity_of(planner->run), error),
                  error);
}

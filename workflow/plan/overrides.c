#include "workflow/plan/overrides.h"

static void override_run_rules(const struct plan_options *options, struct run_rules *rules)
{
    const struct run_rules *given = &options->run;
    if (options->has_restarts || given->restarts)
        rules->restarts = given->restarts;
    if (options->has_spares || given->spares)
        rules->spares = given->spares;
    if (given->time_seconds)
        rules->time_seconds = given->time_seconds;
    if (given->hang_after_seconds)
        rules->hang_after_seconds = given->hang_after_seconds;
    rules->progress = given->progress ? given->progress : rules->progress;
    rules->log_dir = given->log_dir ? given->log_dir : rules->log_dir;
    rules->on_drain = given->on_drain ? given->on_drain : rules->on_drain;
    rules->terminal_ranks = given->terminal_ranks ? given->terminal_ranks : rules->terminal_ranks;
    rules->pairs = given->pairs ? given->pairs : rules->pairs;
    if (given->srun_options.count)
        rules->srun_options = given->srun_options;
}

// The number of spares is part of what is planned. The other options are not stored, and may hold
// secrets.
void overrides_apply(struct arena *arena, const struct plan_options *options, struct inputs *inputs)
{
    struct request *request = COPY_ARRAY(arena, inputs->request, 1);
    override_run_rules(options, &request->run);
    inputs->request = request;
    if (!inputs->for_store.resolved_request)
        return;
    struct request *stored = COPY_ARRAY(arena, inputs->for_store.resolved_request, 1);
    stored->run.spares = request->run.spares;
    inputs->for_store.resolved_request = stored;
}

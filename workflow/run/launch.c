#include "workflow/run/launch.h"

#include "os/clock.h"
#include "workflow/run/launcher_options.h"
#include "workflow/run/orders.h"

#define RENEWAL_SECONDS 0.5
// The longest sleeps: while all is well, and while a replica is between two starts.
#define CALM_SECONDS 0.5
#define BUSY_SECONDS 0.05

// Tasks that may move to another host are reached through agents from the start.
static bool stays_here(const struct launch *launch)
{
    const struct tasks *tasks = &launch->tasks;
    for (uint32_t i = 0; i < tasks->count; i++)
        if (tasks->items[i].host != tasks->cluster->local_host)
            return false;
    return !launch->rules->srun_options.count &&
           (tasks->cluster->hosts.count == 1 ||
            !(launch->rules->restarts || launch->rules->spares));
}

bool launch_is_attached(const struct launch *launch)
{
    const struct run_rules *rules = launch->rules;
    return launch->tasks.count == 1 && !rules->restarts && !rules->hang_after_seconds &&
           !rules->log_dir && !launch->console->listener->wants_output;
}

static void start_tasks(struct launch *launch, const bool *tasks)
{
    struct orders *orders = orders_new(launch->context->arena, &launch->environment);
    run_monitor_begin(launch->monitor, tasks, launch->environment.attempt);
    for (uint32_t number = 0; number < launch->tasks.count; number++)
        if (!tasks || tasks[number])
            launch->route.start(launch->route.context, orders_build(orders, number));
}

enum launch_end launch_open(struct launch *launch, struct error *error)
{
    if (!environment_fits(&launch->environment, error) ||
        !launcher_options_check(launch->context, &launch->tasks, error))
        return LAUNCH_FAILED;
    launch->monitor = run_monitor_new(launch->console, &launch->tasks, &launch->route,
                                      launch->rules, launch->progress);
    if (!(stays_here(launch) ? route_open_here : route_open_agents)(launch, error))
        return LAUNCH_FAILED;
    const struct route *route = &launch->route;
    enum launch_end end = !route->prepare(route->context, NULL) ? LAUNCH_ELSEWHERE
                          : console_open(launch->console, route->job_control, error)
                              ? LAUNCH_RAN
                              : LAUNCH_FAILED;
    if (end == LAUNCH_RAN)
        start_tasks(launch, NULL);
    else
        route->close(route->context);
    return end;
}

static void serve_console(struct launch *launch)
{
    const struct route *route = &launch->route;
    struct run_console *console = launch->console;
    for (struct caught caught; console_next_signal(console, &caught);)
        route->signal(route->context, caught);

    // Ctrl-C ends `tee` too, and that must not cut off tasks that are saving their work.
    struct reader_state reader = console_reader_state(console);
    if (reader.has_gone && !console->asked_to_end)
        run_monitor_end_for_lack_of_reader(launch->monitor);
    if (reader.is_behind != launch->is_paused)
        route->pause(route->context, launch->is_paused = reader.is_behind);
}

bool launch_is_ending(struct launch *launch)
{
    serve_console(launch);
    run_monitor_cut_off_if_due(launch->monitor);
    return run_monitor_is_ending(launch->monitor);
}

bool launch_again(struct launch *launch, const bool *tasks)
{
    if (!launch->route.prepare(launch->route.context, tasks) || launch_is_ending(launch))
        return false;
    start_tasks(launch, tasks);
    return true;
}

bool launch_follow(struct launch *launch)
{
    struct run_monitor *monitor = launch->monitor;
    struct run_console *console = launch->console;
    size_t all = run_monitor_replicas(monitor)->count,
           over = run_monitor_count(monitor, REPLICA_OVER);
    bool is_calm = over + run_monitor_count(monitor, REPLICA_RUNNING) == all;
    // Until tasks start, signals end this process as usual.
    bool has_begun = console->output && run_monitor_has_begun(monitor);
    if (!launch->route.wait(launch->route.context, has_begun ? console->signals : -1,
                            is_calm ? CALM_SECONDS : BUSY_SECONDS, has_begun && over == all))
        return false;
    if (clock_seconds() >= launch->renew_at) {
        own_lease_renew(launch->own_lease);
        launch->renew_at = clock_seconds() + RENEWAL_SECONDS;
    }
    if (!has_begun)
        return true;
    serve_console(launch);
    if (launch->stop_at && clock_seconds() >= launch->stop_at) {
        launch->stop_at = 0;
        run_monitor_stop_all(monitor, RUN_HUNG);
    }
    run_monitor_advance(monitor, launch->is_paused);
    return true;
}

struct run_result launch_close(struct launch *launch)
{
    struct run_result result = run_monitor_finish(launch->monitor);
    launch->route.close(launch->route.context);
    return result;
}

enum launch_end launch_tasks(struct launch *launch, struct run_result *result, struct error *error)
{
    enum launch_end end = launch_open(launch, error);
    if (end != LAUNCH_RAN)
        return end;
    const struct watched_replicas *replicas = run_monitor_replicas(launch->monitor);
    while (launch_follow(launch))
        for (size_t i = 0; i < replicas->count && run_monitor_count(launch->monitor, REPLICA_DOWN);
             i++)
            if (replicas->items[i].state == REPLICA_DOWN)
                run_monitor_give_up(launch->monitor, i,
                                    run_monitor_result_of(launch->monitor, &replicas->items[i]));
    *result = launch_close(launch);
    return LAUNCH_RAN;
}

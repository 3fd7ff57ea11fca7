// Starting the tasks of a placement, and seeing them to their end.
#pragma once

#include "report/environment.h"
#include "workflow/holds/own_lease.h"
#include "workflow/plan/plan.h"
#include "workflow/run/monitor.h"

struct launch {
    const struct context *context;
    struct own_lease *own_lease;
    const struct machine *machine;       // this one, if it has been discovered already
    struct device_list *avoided, *unfit; // as a plan_run's; the second may be NULL
    struct run_console *console;
    const struct run_rules *rules;
    const regex_t *progress; // NULL if every line counts
    struct tasks tasks;
    struct environment environment;
    double stop_at; // the clock_seconds() at which all tasks are stopped; 0 for never

    // Set by launch_open.
    struct route route;
    struct run_monitor *monitor;
    bool is_paused;
    double renew_at;
};

enum launch_end {
    LAUNCH_RAN,
    LAUNCH_ELSEWHERE, // nothing was started, and what was in the way is added to `avoided`
    LAUNCH_FAILED,    // nothing was started
};

// Starts every task once, and returns when the last process has gone. Only LAUNCH_FAILED sets
// `error`.
enum launch_end launch_tasks(struct launch *launch, struct run_result *result, struct error *error);

// The same in steps, between which a replica that is down must be started again or given up. After
// LAUNCH_RAN, all tasks have been started.
enum launch_end launch_open(struct launch *launch, struct error *error);
// Follows the tasks for a moment. False once every replica is over and every process has gone.
bool launch_follow(struct launch *launch);
// Whether nothing should start again. A signal may have come while devices were being checked.
bool launch_is_ending(struct launch *launch);
// Starts the marked tasks again, on what `tasks` has for them now. False as LAUNCH_ELSEWHERE is.
bool launch_again(struct launch *launch, const bool *tasks);
struct run_result launch_close(struct launch *launch);

// Whether the run has one task whose output dpengine need not read, which so gets its streams and
// its terminal.
bool launch_is_attached(const struct launch *launch);

// The two routes. Opening one sets the launch's route, and how its tasks are addressed.
bool route_open_here(struct launch *launch, struct error *error);
bool route_open_agents(struct launch *launch, struct error *error);

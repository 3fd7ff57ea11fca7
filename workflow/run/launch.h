// Starting the tasks of a placement, and seeing them to their end.
#pragma once

#include "report/environment.h"
#include "workflow/holds/own_lease.h"
#include "workflow/plan/plan.h"
#include "workflow/run/monitor.h"

struct launch {
    const struct context *context;
    const struct run_listener *listener;
    struct own_lease *own_lease;
    struct device_list *avoided;
    struct tasks tasks;
    struct environment environment;
    bool interrupted; // this process has had a SIGINT
};

enum launch_end {
    LAUNCH_RAN,
    LAUNCH_ELSEWHERE, // nothing was started, and what was in the way is added to `avoided`
    LAUNCH_FAILED,    // nothing was started
};

// Each returns once the last process has gone. Only LAUNCH_FAILED sets `error`.
enum launch_end launch_here(struct launch *launch, struct run_result *result, struct error *error);
enum launch_end launch_through_agents(struct launch *launch, struct run_result *result,
                                      struct error *error);

// What those two share.

enum { PORT_TRIES = 40 };

// Adds the ports that tasks listen on to the leases of their hosts.
void launch_add_ports(const struct launch *launch, struct lease *leases_by_host);
// Moves every port, after one was found to be in use.
void launch_move_ports(struct launch *launch);
// Appends the variables that a task's environment sets or removes.
void launch_add_variables(struct launch *launch, const struct task *task, struct pairs *variables);

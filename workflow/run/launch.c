#include "workflow/run/launch.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/random.h"
#include "workflow/holds/run_identity.h"

void launch_add_ports(const struct launch *launch, struct lease *leases_by_host)
{
    const struct tasks *tasks = &launch->tasks;
    for (const struct task *task = tasks->items; task < tasks->items + tasks->count; task++)
        if (task->slot != NO_TASK)
            LIST_ADD(launch->context->arena, &leases_by_host[task->host].ports,
                     task_port(tasks, task));
}

// Runs that met on one port go different ways.
void launch_move_ports(struct launch *launch)
{
    uint64_t run = run_identity_number(own_lease_current(launch->own_lease)->run_identity);
    launch->tasks.port_offset = mix_bits(run + launch->tasks.port_offset) % PORT_COUNT;
}

void launch_add_variables(struct launch *launch, const struct task *task, struct pairs *variables)
{
    struct arena *arena = launch->context->arena;
    const struct tasks *tasks = &launch->tasks;
    // Python would keep what it prints to a pipe until it exits, and lose it if it is stopped.
    if (tasks->count > 1 && !getenv("PYTHONUNBUFFERED"))
        LIST_ADD(arena, variables, (struct pair){"PYTHONUNBUFFERED", "1"});
    LIST_EACH (pair, &task_job(tasks, task)->env)
        if (!variable_is_ours(pair->key, tasks->framework))
            LIST_ADD(arena, variables,
                     (struct pair){pair->key, pair->value ? pair->value : getenv(pair->key)});

    environment_build(&launch->environment, task);
    for (enum variable variable = 0; variable < VARIABLE_COUNT; variable++) {
        const char *value = launch->environment.values[variable];
        if (value || variable == VARIABLE_DPENGINE_NIC || variable == VARIABLE_DPENGINE_CPUS)
            LIST_ADD(arena, variables, (struct pair){variable_name(variable), value});
    }
}

static bool lease_ports(struct launch *launch, struct error *error)
{
    const struct cluster *cluster = launch->tasks.cluster;
    struct lease *leases = NEW_ARRAY(launch->context->arena, struct lease, cluster->hosts.count);
    struct lease *own = &leases[cluster->local_host];
    enum lease_answer answer = LEASE_PORT_TAKEN;
    for (int tries = 0; answer == LEASE_PORT_TAKEN && tries < PORT_TRIES; tries++) {
        if (tries)
            launch_move_ports(launch);
        *own = *own_lease_current(launch->own_lease);
        launch_add_ports(launch, leases);
        int32_t unused;
        answer = own_lease_take(launch->own_lease, own, &unused, error);
    }
    return answer == LEASE_GRANTED;
}

// The machine's own name may not resolve.
static void add_loopback(const void *context, const struct task *task, struct text *text)
{
    (void)context, (void)task;
    text_add_string(text, "127.0.0.1");
}

static void stop_task(void *supervisor, uint32_t task)
{
    supervisor_stop(*(struct supervisor **)supervisor, task);
}

static void signal_tasks(void *supervisor, int signal)
{
    supervisor_signal(*(struct supervisor **)supervisor, (struct caught){.signal = signal});
}

// A task that cannot be started has failed, and takes with it those not started yet.
static void start_tasks(struct launch *launch, struct supervisor *supervisor,
                        struct task_listener listener)
{
    const struct tasks *tasks = &launch->tasks;
    struct error error = {.arena = launch->context->arena};
    struct supervised_task start = {0};
    for (; start.number < tasks->count; start.number++) {
        const struct task *task = &tasks->items[start.number];
        start.command = *task_command(tasks, task);
        start.takes_input = start.number == 0 && !isatty(STDIN_FILENO);
        start.variables.count = 0;
        launch_add_variables(launch, task, &start.variables);
        if (!supervisor_start(supervisor, &start, &error)) {
            listener.on_notice(listener.context, error.message);
            break;
        }
    }
    for (; start.number < tasks->count; start.number++)
        listener.on_exit(listener.context, start.number, RUN_FAILED);
}

enum launch_end launch_here(struct launch *launch, struct run_result *result, struct error *error)
{
    bool attached = launch->tasks.count == 1;
    launch->environment.add_address = add_loopback;
    int signals = lease_ports(launch, error) ? signals_open(!attached, error) : -1;
    if (signals < 0)
        return LAUNCH_FAILED;

    struct supervisor *supervisor;
    struct run_monitor *monitor =
        run_monitor_new(launch->context, launch->listener, &launch->tasks,
                        (struct task_control){&supervisor, stop_task, signal_tasks});
    supervisor = supervisor_new(launch->context->arena, attached, run_monitor_listener(monitor));
    start_tasks(launch, supervisor, run_monitor_listener(monitor));
    while (!supervisor_is_gone(supervisor)) {
        supervisor_wait(supervisor, signals, -1);
        own_lease_renew(launch->own_lease);
        for (struct caught caught; signals_next(signals, &caught);) {
            launch->interrupted |= caught.signal == SIGINT;
            supervisor_signal(supervisor, caught);
            if (caught.signal == SIGTSTP)
                raise(SIGSTOP);
        }
    }
    close(signals);
    *result = run_monitor_finish(monitor);
    return LAUNCH_RAN;
}

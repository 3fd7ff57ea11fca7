// The route to tasks that are all on this machine, whose supervisor is this process.
#include <signal.h>
#include <unistd.h>

#include "workflow/check/verdicts.h"
#include "workflow/run/launch.h"
#include "workflow/run/ports.h"

struct local_route {
    struct launch *launch;
    struct supervisor *supervisor;
    struct task_listener listener;
    struct error failure; // has a message once a task could not be started
    bool has_bad_device;
};

static bool lease_ports(struct launch *launch, struct error *error)
{
    struct arena *arena = launch->context->arena;
    const struct cluster *cluster = launch->tasks.cluster;
    struct lease *leases = NEW_ARRAY(arena, struct lease, cluster->hosts.count);
    struct lease *own = &leases[cluster->local_host];
    enum lease_answer answer = LEASE_PORT_TAKEN;
    for (int try = 0; answer == LEASE_PORT_TAKEN && try <= PORT_TRIES; try++) {
        *own = *own_lease_current(launch->own_lease);
        if (try)
            ports_move(&launch->tasks, own->run_identity, try);
        ports_add_to_leases(arena, &launch->tasks, leases);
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

// The run's lease has the GPUs and ports already. But CUDA may count differently once one has
// failed.
static bool prepare(void *context, const bool *tasks)
{
    struct local_route *local = context;
    const struct launch *launch = local->launch;
    local->failure.message = NULL;
    if (tasks && local->has_bad_device)
        supervisor_set_machine(
            local->supervisor,
            task_setup_find_machine(launch->context->arena, own_lease_current(launch->own_lease)));
    local->has_bad_device = false;
    return true;
}

static bool check(void *context, struct arena *arena, const struct plan *plan,
                  const struct check_options *options, struct device_checks *results,
                  struct error *error)
{
    bool checked = check_plan(arena, plan, options, results, error);
    ((struct local_route *)context)->has_bad_device |= verdicts_count(results, VERDICT_FAILED) > 0;
    return checked;
}

static struct host_news news(void *context, uint32_t host)
{
    (void)context, (void)host;
    return (struct host_news){.is_settled = true};
}

static void abandon(void *context, uint32_t host, const char *why)
{
    const struct launch *launch = ((struct local_route *)context)->launch;
    console_notice(launch->console, why);
    LIST_ADD(launch->context->arena, launch->avoided, (struct device){host, NO_GPU, 0});
}

// A task that cannot be started has failed, and takes with it those not started yet.
static void start_task(void *context, const struct task_order *order)
{
    struct local_route *local = context;
    if (!local->failure.message) {
        struct task_order own = *order;
        own.takes_input = order->number == 0 && !isatty(STDIN_FILENO);
        if (supervisor_start(local->supervisor, &own, &local->failure))
            return;
        local->listener.on_notice(local->listener.context, local->failure.message);
    }
    local->listener.on_event(local->listener.context, order->number,
                             (struct task_event){TASK_EXITED, RUN_FAILED});
}

static void stop_task(void *local, uint32_t task)
{
    supervisor_stop(((struct local_route *)local)->supervisor, task);
}

static void take_signal(void *local, struct caught caught)
{
    supervisor_signal(((struct local_route *)local)->supervisor, caught);
    if (caught.signal == SIGTSTP)
        raise(SIGSTOP);
}

static void pause_output(void *local, bool paused)
{
    supervisor_pause(((struct local_route *)local)->supervisor, paused);
}

static bool wait_for_tasks(void *context, int signals, double seconds, bool is_last)
{
    struct local_route *local = context;
    if (is_last && supervisor_is_gone(local->supervisor))
        return false;
    supervisor_wait(local->supervisor, signals, -1, seconds);
    return true;
}

static void close_route(void *local)
{
    supervisor_close(((struct local_route *)local)->supervisor);
}

bool route_open_here(struct launch *launch, struct error *error)
{
    if (!lease_ports(launch, error))
        return false;
    struct arena *arena = launch->context->arena;
    const struct machine *machine =
        launch->machine ? launch->machine
                        : task_setup_find_machine(arena, own_lease_current(launch->own_lease));
    bool attached = launch_is_attached(launch);
    struct local_route *local = NEW(arena, struct local_route);
    local->launch = launch;
    local->listener = run_monitor_listener(launch->monitor);
    local->failure.arena = arena;
    local->supervisor = supervisor_new(arena, machine, attached, local->listener);
    launch->environment.add_address = add_loopback;
    launch->route =
        (struct route){local,        !attached,      prepare, start_task, stop_task, take_signal,
                       pause_output, wait_for_tasks, news,    abandon,    check,     close_route};
    return true;
}

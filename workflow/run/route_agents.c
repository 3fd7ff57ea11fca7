// The route to tasks on other hosts: the leader's side of what it says to the agents.
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/run/agent_orders.h"
#include "workflow/run/carried.h"
#include "workflow/run/launch.h"
#include "workflow/run/leader_streams.h"
#include "workflow/run/ports.h"

// So many signals to end mean that the user gives up on hosts that do not answer.
enum { SIGNALS_TO_GIVE_UP = 3 };
enum { CHECK_MARGIN_SECONDS = 60 };
// A signal from Slurm is relayed so much later, so that the agents see any copy of their own first.
enum { RELAY_DELAY_MICROSECONDS = 500000 };

struct remote_host {
    const char *lease;   // as last sent to its present agent; NULL if there is none
    uint32_t leases_due; // replies
    bool has_bad_device, lacks_port, has_refused;
    bool is_checking;
    const char *check_answer;
};

struct remote_launch {
    struct launch *launch;
    struct arena *arena;
    enum launcher_kind launcher_kind;
    struct watch *watch;            // NULL while it is being opened
    struct leader_streams *streams; // likewise
    struct remote_host *hosts;
    size_t signals_to_end;
    bool is_finishing;
    struct arena orders_arena;
    struct agent_orders *orders;
    struct text line;
};

static const char *name_of(const struct remote_launch *remote, uint32_t host)
{
    return remote->launch->tasks.cluster->hosts.items[host].name;
}

static enum host_state state_of(const struct remote_launch *remote, uint32_t host)
{
    return watch_host(remote->watch, host)->state;
}

static void tell(const struct remote_launch *remote, const char *notice)
{
    const struct launch *launch = remote->launch;
    if (run_monitor_has_begun(launch->monitor))
        console_notice(launch->console, notice);
    else
        context_notice(launch->context, "%s", notice);
}

// Those of the marked tasks; or with NULL, those of all tasks and the spares.
static struct host_numbers hosts_of(const struct remote_launch *remote, struct arena *arena,
                                    const bool *marked)
{
    const struct tasks *tasks = &remote->launch->tasks;
    bool *used = NEW_ARRAY(arena, bool, tasks->cluster->hosts.count);
    for (uint32_t i = 0; i < tasks->count; i++)
        used[tasks->items[i].host] |= !marked || marked[i];
    LIST_EACH (spare, &tasks->placement->plan.spares)
        used[spare->host] |= !marked;
    struct host_numbers hosts = {0};
    for (uint32_t host = 0; host < tasks->cluster->hosts.count; host++)
        if (used[host])
            LIST_ADD(arena, &hosts, host);
    return hosts;
}

// Slurm signals every step of a job that is cancelled, but perhaps not this process.
static bool is_cancelled(const struct remote_launch *remote)
{
    const struct tasks *tasks = &remote->launch->tasks;
    bool any = false;
    for (uint32_t i = 0; i < tasks->count; i++) {
        const struct watched_host *host = watch_host(remote->watch, tasks->items[i].host);
        if (!host->is_signalled && host->state != HOST_LOST)
            return false;
        any |= host->is_signalled;
    }
    return any && remote->launcher_kind == LAUNCHER_SRUN;
}

static void on_change(void *context, uint32_t host, const struct watched_host *watched)
{
    struct remote_launch *remote = context;
    struct launch *launch = remote->launch;
    remote->hosts[host] = (struct remote_host){0};
    if (remote->streams && watched->state != HOST_LEAVING)
        leader_streams_lose(remote->streams, host);
    if (watched->state == HOST_LOST) {
        tell(remote, watched->why);
        LIST_ADD(remote->arena, launch->avoided, (struct device){host, NO_GPU, 0});
    }
    if (watched->state == HOST_LEAVING && watched->is_signalled && is_cancelled(remote))
        launch->console->asked_to_end = true;
    run_monitor_interrupt(launch->monitor, host, watched->why,
                          watched->state != HOST_LEAVING ? INTERRUPTION_GONE
                          : watched->is_signalled        ? INTERRUPTION_SIGNALLED
                                                         : INTERRUPTION_LEAVING);
}

static void take_refusal(struct remote_launch *remote, const struct message *message)
{
    struct remote_host *host = &remote->hosts[message->host];
    char *reason;
    struct device device = {message->host, (int16_t)strtol(message->bytes, &reason, 10), 0};
    host->lease = NULL;
    if ((host->lacks_port = message->number == LEASE_PORT_TAKEN))
        return;
    host->has_refused = true;
    tell(remote,
         text_format(remote->arena, "%s is passed over:%s", name_of(remote, device.host), reason));
    LIST_ADD(remote->arena, remote->launch->avoided, device);
    if (message->number == LEASE_FAILED && remote->launch->unfit)
        LIST_ADD(remote->arena, remote->launch->unfit, device);
}

static struct task_event event_of(const struct remote_launch *remote, const struct message *message)
{
    struct task_event event = {(enum task_event_kind)message->bytes[0],
                               (unsigned char)message->bytes[1]};
    if (message->number == 0 && event.kind == TASK_EXITED && event.status == 0 &&
        leader_streams_have_failed(remote->streams))
        event.status = RUN_FAILED;
    return event;
}

static void take_task_message(struct remote_launch *remote, const struct message *message)
{
    const struct tasks *tasks = &remote->launch->tasks;
    struct task_listener listener = run_monitor_listener(remote->launch->monitor);
    if (message->number >= tasks->count || tasks->items[message->number].host != message->host)
        return;
    if (message->verb == VERB_EVENT && message->length == 2)
        listener.on_event(listener.context, message->number, event_of(remote, message));
    else if (message->verb == VERB_OUTPUT || message->verb == VERB_ERRORS)
        listener.on_output(listener.context, message->number,
                           message->verb == VERB_OUTPUT ? TASK_OUTPUT : TASK_ERRORS, message->bytes,
                           message->length);
}

static void on_message(void *context, const struct message *message)
{
    struct remote_launch *remote = context;
    if (message->verb == VERB_NOISE) {
        remote->line.length = 0;
        text_add_format(&remote->line, "%s\n", message->bytes);
        if (run_monitor_has_begun(remote->launch->monitor))
            console_write(remote->launch->console, TASK_ERRORS, remote->line.bytes,
                          remote->line.length);
        return;
    }
    struct remote_host *host = &remote->hosts[message->host];
    leader_streams_hear(remote->streams, message);
    if (message->verb == VERB_NOTICE) {
        tell(remote,
             text_format(remote->arena, "%s: %s", name_of(remote, message->host), message->bytes));
    } else if (message->verb == VERB_ANSWER) {
        host->check_answer = text_copy(remote->arena, message->bytes, message->length);
        host->is_checking = false;
    } else if (message->verb == VERB_LEASED || message->verb == VERB_REFUSAL) {
        host->leases_due -= host->leases_due > 0;
        watch_host(remote->watch, message->host)->is_busy &= host->leases_due > 0;
        if (message->verb == VERB_REFUSAL)
            take_refusal(remote, message);
    } else {
        take_task_message(remote, message);
    }
}

// Follows the run until each of the hosts is lost, or has an agent that owes no reply. False
// at the deadline, or after a signal to end.
static bool await_hosts(struct remote_launch *remote, const struct host_numbers *hosts,
                        double deadline)
{
    for (size_t i = 0; i < hosts->count;) {
        uint32_t number = hosts->items[i];
        const struct remote_host *host = &remote->hosts[number];
        enum host_state state = state_of(remote, number);
        if (state == HOST_LOST || (state == HOST_UP && !host->leases_due && !host->is_checking)) {
            i++;
            continue;
        }
        if (remote->launch->console->asked_to_end || clock_seconds() > deadline)
            return false;
        if (state == HOST_ABSENT)
            watch_start(remote->watch, hosts);
        launch_follow(remote->launch);
    }
    return true;
}

// Only a lease that has changed is sent, so a restart in place waits for no host.
static void send_leases(struct remote_launch *remote, struct arena *scratch)
{
    const struct launch *launch = remote->launch;
    const struct lease *own = own_lease_current(launch->own_lease);
    struct lease *leases = leases_of_plan(scratch, &launch->tasks.placement->plan);
    ports_add_to_leases(scratch, &launch->tasks, leases);
    // Options for srun may choose another folder, or a container that has its own.
    struct message folder = carried_folder(scratch, !launch->rules->srun_options.count);
    for (uint32_t number = 0; number < launch->tasks.cluster->hosts.count; number++) {
        struct remote_host *host = &remote->hosts[number];
        if (state_of(remote, number) != HOST_UP)
            continue;
        struct lease *lease = &leases[number];
        lease->run_identity = own->run_identity;
        lease->name = own->name;
        lease->since = own->since;
        lease->store = own->store;
        lease->id = own->id;
        lease->command = own->command;
        const char *text = lease_text(scratch, lease);
        host->lacks_port = host->has_refused = false;
        if (text_equal(text, host->lease))
            continue;
        folder.host = number;
        if (!host->lease)
            watch_send(remote->watch, folder);
        // The agent may look at its GPUs, which takes a while.
        watch_host(remote->watch, number)->is_busy |= !host->lease || host->has_bad_device;
        watch_send(remote->watch, message_of_text(number, VERB_LEASE, host->has_bad_device, text));
        host->lease = text_format(remote->arena, "%s", text);
        host->has_bad_device = false;
        host->leases_due++;
    }
}

// Ports can move only while no task is running.
static bool lease_everywhere(struct remote_launch *remote, struct arena *scratch, const bool *tasks)
{
    struct launch *launch = remote->launch;
    struct host_numbers hosts = hosts_of(remote, scratch, tasks);
    bool ports_can_move = !run_monitor_count(launch->monitor, REPLICA_RUNNING);
    for (int try = 1; await_hosts(remote, &hosts, INFINITY); try++) {
        send_leases(remote, scratch);
        await_hosts(remote, &hosts, INFINITY);
        bool is_granted = true, is_refused = false, lacks_port = false;
        LIST_EACH (number, &hosts) {
            const struct remote_host *host = &remote->hosts[*number];
            bool stays_in_way = host->lacks_port && (!ports_can_move || try > PORT_TRIES);
            if (stays_in_way) {
                tell(remote, text_format(remote->arena, "%s is passed over: a port is in use",
                                         name_of(remote, *number)));
                LIST_ADD(remote->arena, launch->avoided, (struct device){*number, NO_GPU, 0});
            }
            is_granted &= host->lease != NULL;
            is_refused |=
                stays_in_way || host->has_refused || state_of(remote, *number) == HOST_LOST;
            lacks_port |= host->lacks_port;
        }
        if (is_granted || is_refused)
            return !is_refused && !launch->console->asked_to_end;
        if (lacks_port)
            ports_move(&launch->tasks, own_lease_current(launch->own_lease)->run_identity, try);
    }
    return false;
}

static void pause_output(void *context, bool paused)
{
    // The launcher is still read meanwhile. Otherwise it and the agents would block, and pass on no
    // signal.
    struct remote_launch *remote = context;
    watch_send(remote->watch, message_of_text(WIRE_ALL_HOSTS, VERB_PAUSE, paused, NULL));
}

static bool prepare(void *context, const bool *tasks)
{
    struct remote_launch *remote = context;
    arena_free(&remote->orders_arena);
    if (!lease_everywhere(remote, &remote->orders_arena, tasks))
        return false;
    remote->orders = agent_orders_new(&remote->orders_arena, remote->watch, remote->launcher_kind);
    pause_output(remote, remote->launch->is_paused);
    return true;
}

static bool check(void *context, struct arena *arena, const struct plan *plan,
                  const struct check_options *options, struct device_checks *results,
                  struct error *error)
{
    struct remote_launch *remote = context;
    struct remote_checks all = remote_checks_of_plan(arena, plan, options), answered = {0};
    struct host_numbers hosts = {0};
    LIST_EACH (one, &all)
        LIST_ADD(arena, &hosts, one->host);
    await_hosts(remote, &hosts, INFINITY);
    LIST_EACH (one, &all) {
        struct remote_host *host = &remote->hosts[one->host];
        host->check_answer = NULL;
        if (state_of(remote, one->host) == HOST_UP && !host->is_checking)
            watch_send(remote->watch, message_of_text(one->host, VERB_CHECK, 0, one->text));
        host->is_checking = state_of(remote, one->host) == HOST_UP;
    }
    double allowed = check_deadline_ms(options->level) / 1000.0 + CHECK_MARGIN_SECONDS;
    await_hosts(remote, &hosts, clock_seconds() + allowed);

    struct text answers = {.arena = arena};
    LIST_EACH (one, &all) {
        const char *answer = remote->hosts[one->host].check_answer;
        bool is_late =
            remote->hosts[one->host].is_checking && !remote->launch->console->asked_to_end;
        if (is_late || state_of(remote, one->host) == HOST_LOST) {
            LIST_ADD(arena, results,
                     check_unusable_host(arena, name_of(remote, one->host), "answer",
                                         "it did not answer"));
            continue;
        }
        LIST_ADD(arena, &answered, *one);
        text_add_format(&answers, "%s\n", answer ? answer : "");
    }
    bool collected =
        check_collect(arena, &answered, text_string(&answers), options, results, error);
    LIST_EACH (result, results) {
        uint32_t host = cluster_find_host(plan->cluster, result->device.host);
        if (result->verdict == VERDICT_FAILED && host != NO_HOST)
            remote->hosts[host].has_bad_device = true;
    }
    return collected;
}

static void start_task(void *context, const struct task_order *order)
{
    struct remote_launch *remote = context;
    const struct launch *launch = remote->launch;
    uint32_t host = launch->tasks.items[order->number].host;
    if (order->number == 0 && !launch->console->observer)
        leader_streams_begin(remote->streams, host, launch_is_attached(launch));
    agent_orders_send(remote->orders, host, order);
}

static void add_address(const void *context, const struct task *task, struct text *text)
{
    const struct remote_launch *remote = context;
    text_add_string(text, watch_address(remote->watch, task->host));
}

static void stop_task(void *context, uint32_t task)
{
    struct remote_launch *remote = context;
    watch_send(remote->watch,
               message_of_text(remote->launch->tasks.items[task].host, VERB_STOP, task, NULL));
}

static void take_signal(void *context, struct caught caught)
{
    struct remote_launch *remote = context;
    if (caught.signal == SIGCHLD)
        return;
    if (caught.signal == SIGTSTP) {
        leader_streams_suspend(remote->streams);
        return;
    }
    if (caught.signal == SIGCONT)
        leader_streams_continue(remote->streams);
    remote->signals_to_end += signal_ends(caught.signal);
    bool from_slurm = caught.from_parent && remote->launcher_kind == LAUNCHER_SRUN;
    if (from_slurm)
        usleep(RELAY_DELAY_MICROSECONDS);
    watch_send(remote->watch, message_of_text(WIRE_ALL_HOSTS, VERB_SIGNAL, caught.signal,
                                              from_slurm ? "slurm" : NULL));
}

static bool wait_for_tasks(void *context, int signals, double seconds, bool is_last)
{
    struct remote_launch *remote = context;
    struct run_monitor *monitor = remote->launch->monitor;
    if (remote->signals_to_end >= SIGNALS_TO_GIVE_UP) {
        run_monitor_stop_all(monitor, RUN_FAILED);
        return false;
    }
    if (is_last && !remote->is_finishing)
        watch_finish(remote->watch);
    else if (remote->launch->console->asked_to_end)
        watch_start_no_more(remote->watch);
    remote->is_finishing |= is_last;
    if (is_last && !watch_has_agents(remote->watch))
        return false;
    bool has_failure = is_last || run_monitor_count(monitor, REPLICA_STOPPING) ||
                       run_monitor_count(monitor, REPLICA_DOWN);
    leader_streams_serve(remote->streams);
    watch_wait(remote->watch, signals, seconds, has_failure);
    return true;
}

static struct host_news news(void *context, uint32_t number)
{
    struct remote_launch *remote = context;
    const struct watched_host *host = watch_host(remote->watch, number);
    return (struct host_news){watch_is_settled(remote->watch, number), host->is_at_fault,
                              host->state == HOST_LOST ? host->why : NULL};
}

static void abandon(void *remote, uint32_t host, const char *why)
{
    watch_abandon(((struct remote_launch *)remote)->watch, host, why);
}

static void close_route(void *context)
{
    struct remote_launch *remote = context;
    leader_streams_close(remote->streams);
    watch_close(remote->watch);
    arena_free(&remote->orders_arena);
}

bool route_open_agents(struct launch *launch, struct error *error)
{
    struct arena *arena = launch->context->arena;
    const struct cluster *cluster = launch->tasks.cluster;
    struct remote_launch *remote = NEW(arena, struct remote_launch);
    *remote = (struct remote_launch){
        launch, arena, launcher_for(cluster, true),
        .hosts = NEW_ARRAY(arena, struct remote_host, cluster->hosts.count), .line.arena = arena};
    struct host_numbers hosts = hosts_of(remote, arena, NULL);
    remote->watch = watch_open(arena, cluster, &hosts, launch->rules,
                               (struct watch_listener){remote, on_message, on_change}, error);
    if (!remote->watch)
        return false;
    remote->streams = leader_streams_new(arena, remote->watch, launch->console,
                                         run_monitor_listener(launch->monitor));
    // Tasks that wait for one that is suspended would time out.
    bool job_control = hosts.count == 1 && !launch->rules->restarts;
    launch->environment.add_address = add_address;
    launch->environment.context = remote;
    launch->route =
        (struct route){remote,       job_control,    prepare, start_task, stop_task, take_signal,
                       pause_output, wait_for_tasks, news,    abandon,    check,     close_route};
    return true;
}

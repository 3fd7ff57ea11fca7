// The leader's side of a run on several hosts.
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workflow/agents/agents.h"
#include "workflow/agents/launcher.h"
#include "workflow/run/launch.h"

// So many signals to end mean that the user gives up on hosts that do not answer.
enum { SIGNALS_TO_GIVE_UP = 3 };

// A variable as the agents have it for the next task.
struct sent_variable {
    const char *name;
    struct text value;
    bool is_set;
    uint32_t wanted_by; // the last task that had it, plus one
};

struct remote_launch {
    struct launch *launch;
    struct arena *arena;
    enum launcher_kind launcher_kind;
    struct agents *agents;
    LIST(struct agent_host) hosts;
    uint32_t *agent_of_host; // for each of the cluster's hosts that has a task
    LIST(struct sent_variable) sent;
    uint32_t digest;
    struct text message;
};

static void list_hosts(struct remote_launch *remote)
{
    const struct tasks *tasks = &remote->launch->tasks;
    size_t host_count = tasks->cluster->hosts.count;
    bool *used = NEW_ARRAY(remote->arena, bool, host_count);
    for (uint32_t i = 0; i < tasks->count; i++)
        used[tasks->items[i].host] = true;
    remote->agent_of_host = NEW_ARRAY(remote->arena, uint32_t, host_count);
    for (uint32_t host = 0; host < host_count; host++) {
        remote->agent_of_host[host] = (uint32_t)remote->hosts.count;
        if (used[host])
            LIST_ADD(remote->arena, &remote->hosts,
                     (struct agent_host){.name = tasks->cluster->hosts.items[host].name});
    }
}

static uint32_t host_of_agent(const struct remote_launch *remote, const struct agent_host *agent)
{
    return cluster_find_host(remote->launch->tasks.cluster, agent->name);
}

static void send_leases(struct remote_launch *remote)
{
    const struct launch *launch = remote->launch;
    const struct lease *own = own_lease_current(launch->own_lease);
    struct lease *leases = leases_of_plan(remote->arena, &launch->tasks.placement->plan);
    launch_add_ports(launch, leases);
    for (uint32_t i = 0; i < remote->hosts.count; i++) {
        struct lease *lease = &leases[host_of_agent(remote, &remote->hosts.items[i])];
        lease->run_identity = own->run_identity;
        lease->name = own->name;
        lease->since = own->since;
        agents_send(remote->agents,
                    message_of_text(i, VERB_LEASE, 0, lease_text(remote->arena, lease)));
    }
}

// Tells of each host that is in the way, and has the next plan avoid it, or just its GPU.
static bool avoid_refusing_hosts(struct remote_launch *remote, bool ports_too)
{
    const struct launch *launch = remote->launch;
    bool found = false;
    LIST_EACH (host, &remote->hosts) {
        struct device device = {host_of_agent(remote, host), NO_GPU, 0};
        if (host->why_unreachable) {
            context_notice(launch->context, "%s", agents_unreachable_text(remote->arena, host));
        } else if (host->reply.verb == VERB_REFUSAL &&
                   (ports_too || host->reply.number != LEASE_PORT_TAKEN)) {
            char *reason;
            device.physical = (int16_t)strtol(host->reply.bytes, &reason, 10);
            context_notice(launch->context, "%s is passed over:%s", host->name, reason);
        } else {
            continue;
        }
        LIST_ADD(remote->arena, launch->avoided, device);
        found = true;
    }
    return found;
}

// Has every host lease its GPUs and ports, before anything starts on any.
static bool lease_everywhere(struct remote_launch *remote)
{
    for (int tries = 1; !avoid_refusing_hosts(remote, tries > PORT_TRIES); tries++) {
        send_leases(remote);
        agents_gather(remote->agents, 0);
        bool granted = true;
        LIST_EACH (host, &remote->hosts)
            granted &= host->reply.verb == VERB_ANSWER;
        if (granted)
            return true;
        launch_move_ports(remote->launch);
    }
    return false;
}

static void send_setting(struct remote_launch *remote, struct message message)
{
    remote->digest = wire_digest(remote->digest, &message);
    agents_send(remote->agents, message);
}

// Every agent reads every message, so only what differs from the task before is sent.
static void send_variable(struct remote_launch *remote, struct pair variable, uint32_t number)
{
    struct sent_variable *sent = NULL;
    LIST_EACH (known, &remote->sent)
        if (text_equal(known->name, variable.key))
            sent = known;
    if (!sent) {
        LIST_ADD(remote->arena, &remote->sent,
                 (struct sent_variable){variable.key, .value.arena = remote->arena});
        sent = &remote->sent.items[remote->sent.count - 1];
    }
    sent->wanted_by = number + 1;
    if (sent->is_set && text_equal(text_string(&sent->value), variable.value))
        return;

    uint32_t kept = 0;
    while (kept < sent->value.length && sent->value.bytes[kept] == variable.value[kept])
        kept++;
    sent->is_set = true;
    sent->value.length = kept;
    text_add_string(&sent->value, variable.value + kept);
    remote->message.length = 0;
    text_add_format(&remote->message, "%s=%s", variable.key, variable.value + kept);
    send_setting(remote, message_of_text(WIRE_ALL_HOSTS, VERB_SET, kept, remote->message.bytes));
}

static void send_variables(struct remote_launch *remote, const struct pairs *variables,
                           uint32_t number)
{
    LIST_EACH (variable, variables)
        if (variable->value)
            send_variable(remote, *variable, number);
    LIST_EACH (sent, &remote->sent)
        if (sent->is_set && sent->wanted_by != number + 1) {
            sent->is_set = false;
            sent->value.length = 0;
            send_setting(remote, message_of_text(WIRE_ALL_HOSTS, VERB_UNSET, 0, sent->name));
        }
}

// srun passes on the whole environment, and mpirun none. A task needs at least what finds its
// program and sets up its network.
static struct pairs carried_variables(const struct remote_launch *remote)
{
    static const char *const starts[] = {
        "PATH=", "LD_LIBRARY_PATH=", "PYTHONPATH=", "VIRTUAL_ENV=", "CONDA_PREFIX=", "NCCL_",
        "GLOO_", "PYTHONUNBUFFERED="};
    struct pairs carried = {0};
    for (char **entry = environ; *entry && remote->launcher_kind == LAUNCHER_MPIRUN; entry++)
        for (size_t i = 0; i < COUNT_OF(starts); i++)
            if (strncmp(*entry, starts[i], strlen(starts[i])) == 0 && strchr(*entry, '='))
                LIST_ADD(remote->arena, &carried,
                         (struct pair){text_copy(remote->arena, *entry, strcspn(*entry, "=")),
                                       strchr(*entry, '=') + 1});
    return carried;
}

static void send_command(struct remote_launch *remote, const struct strings *command)
{
    struct text *words = &remote->message;
    words->length = 0;
    LIST_EACH (word, command)
        text_add(words, *word, strlen(*word) + 1);
    send_setting(remote,
                 (struct message){WIRE_ALL_HOSTS, VERB_COMMAND, 0, words->bytes, words->length});
}

static void send_to_task(struct remote_launch *remote, enum verb verb, uint32_t number,
                         const char *text)
{
    uint32_t agent = remote->agent_of_host[remote->launch->tasks.items[number].host];
    agents_send(remote->agents, message_of_text(agent, verb, number, text));
}

static void start_tasks(struct remote_launch *remote)
{
    const struct tasks *tasks = &remote->launch->tasks;
    struct pairs variables = carried_variables(remote);
    size_t carried = variables.count;
    for (uint32_t number = 0; number < tasks->count; number++) {
        const struct task *task = &tasks->items[number];
        if (number == tasks->job_first[task->job])
            send_command(remote, task_command(tasks, task));
        variables.count = carried;
        launch_add_variables(remote->launch, task, &variables);
        send_variables(remote, &variables, number);
        send_to_task(remote, VERB_START, number, text_format(remote->arena, "%u", remote->digest));
    }
}

// Slurm's name for a node need not be one that the network knows.
static void add_address(const void *context, const struct task *task, struct text *text)
{
    const struct remote_launch *remote = context;
    const struct agent_host *host = &remote->hosts.items[remote->agent_of_host[task->host]];
    text_add_string(text, remote->launcher_kind == LAUNCHER_SRUN ? host->own_name : host->name);
}

static void stop_task(void *remote, uint32_t task)
{
    send_to_task(remote, VERB_STOP, task, NULL);
}

static void signal_tasks(void *context, int signal)
{
    struct remote_launch *remote = context;
    agents_send(remote->agents, message_of_text(WIRE_ALL_HOSTS, VERB_SIGNAL, signal, NULL));
}

static void relay_launcher_line(struct remote_launch *remote, const struct message *message)
{
    struct text *line = &remote->message;
    line->length = 0;
    text_add_format(line, "%s\n", message->bytes);
    remote->launch->listener->on_output(STDERR_FILENO, line->bytes, line->length);
}

static void take_message(struct remote_launch *remote, struct task_listener listener,
                         const struct message *message)
{
    bool of_task = message->number < remote->launch->tasks.count;
    if (message->verb == VERB_NOISE)
        relay_launcher_line(remote, message);
    else if (message->verb == VERB_NOTICE)
        listener.on_notice(listener.context,
                           text_format(remote->arena, "%s: %s",
                                       remote->hosts.items[message->host].name, message->bytes));
    else if (message->verb == VERB_EXIT && of_task)
        listener.on_exit(listener.context, message->number, (unsigned char)message->bytes[0]);
    else if ((message->verb == VERB_OUTPUT || message->verb == VERB_ERRORS) && of_task)
        listener.on_output(listener.context, message->number,
                           message->verb == VERB_OUTPUT ? STDOUT_FILENO : STDERR_FILENO,
                           message->bytes, message->length);
}

static struct run_result follow_tasks(struct remote_launch *remote, int signals)
{
    struct launch *launch = remote->launch;
    struct run_monitor *monitor =
        run_monitor_new(launch->context, launch->listener, &launch->tasks,
                        (struct task_control){remote, stop_task, signal_tasks});
    size_t gone = 0, signals_to_end = 0;
    while (gone < remote->hosts.count && signals_to_end < SIGNALS_TO_GIVE_UP) {
        struct message message;
        enum agents_event event = agents_next(remote->agents, signals, INFINITY, &message);
        if (event == AGENTS_ENDED)
            break;
        if (event == AGENTS_BROKEN) {
            run_monitor_abandon(monitor, launcher_name(remote->launcher_kind));
            agents_send(remote->agents, message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, 0, NULL));
        }
        for (struct caught caught; event == AGENTS_SIGNAL && signals_next(signals, &caught);) {
            signals_to_end += signal_ends(caught.signal);
            launch->interrupted |= caught.signal == SIGINT;
            if (caught.signal != SIGCHLD)
                signal_tasks(remote, caught.signal);
        }
        if (event != AGENTS_MESSAGE)
            continue;
        take_message(remote, run_monitor_listener(monitor), &message);
        gone += message.verb == VERB_GONE;
        if (message.verb == VERB_EXIT && !run_monitor_is_waiting(monitor))
            agents_send(remote->agents, message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, 0, NULL));
    }
    run_monitor_abandon(monitor, launcher_name(remote->launcher_kind));
    return run_monitor_finish(monitor);
}

enum launch_end launch_through_agents(struct launch *launch, struct run_result *result,
                                      struct error *error)
{
    struct arena *arena = launch->context->arena;
    struct remote_launch remote = {launch, arena, launcher_choose(true), .message.arena = arena};
    list_hosts(&remote);
    remote.agents = agents_open(arena, remote.launcher_kind, remote.hosts.items, remote.hosts.count,
                                true, error);
    if (!remote.agents)
        return LAUNCH_FAILED;

    enum launch_end end = LAUNCH_ELSEWHERE;
    if (lease_everywhere(&remote)) {
        int signals = signals_open(false, error);
        end = signals < 0 ? LAUNCH_FAILED : LAUNCH_RAN;
        if (signals >= 0) {
            launch->environment.add_address = add_address;
            launch->environment.context = &remote;
            start_tasks(&remote);
            *result = follow_tasks(&remote, signals);
            close(signals);
        }
    }
    agents_close(remote.agents);
    return end;
}

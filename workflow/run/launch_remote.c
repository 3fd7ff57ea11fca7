// The leader's side of a run on several hosts.
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workflow/agents/agents.h"
#include "workflow/agents/launcher.h"
#include "workflow/run/launch.h"

// The signal with which a user gives up on hosts that no longer answer.
enum { LAST_PLEA = 3 };

// A variable as the agents have it for the next task.
struct sent_variable {
    const char *name;
    struct text value;
    bool is_set;
    uint32_t wanted_by; // the last task that had it, plus one
};

struct dispatch {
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

static void list_hosts(struct dispatch *dispatch)
{
    const struct tasks *tasks = &dispatch->launch->tasks;
    size_t host_count = tasks->cluster->hosts.count;
    bool *used = NEW_ARRAY(dispatch->arena, bool, host_count);
    for (uint32_t i = 0; i < tasks->count; i++)
        used[tasks->items[i].host] = true;
    dispatch->agent_of_host = NEW_ARRAY(dispatch->arena, uint32_t, host_count);
    for (uint32_t host = 0; host < host_count; host++) {
        dispatch->agent_of_host[host] = (uint32_t)dispatch->hosts.count;
        if (used[host])
            LIST_ADD(dispatch->arena, &dispatch->hosts,
                     (struct agent_host){.name = tasks->cluster->hosts.items[host].name});
    }
}

static uint32_t host_of_agent(const struct dispatch *dispatch, const struct agent_host *agent)
{
    return cluster_find_host(dispatch->launch->tasks.cluster, agent->name);
}

static void send_leases(struct dispatch *dispatch)
{
    const struct launch *launch = dispatch->launch;
    const struct lease *own = own_lease_claim(launch->own_lease);
    struct lease *leases = leases_of_plan(dispatch->arena, &launch->tasks.placement->plan);
    launch_add_ports(launch, leases);
    for (uint32_t i = 0; i < dispatch->hosts.count; i++) {
        struct lease *lease = &leases[host_of_agent(dispatch, &dispatch->hosts.items[i])];
        lease->mark = own->mark;
        lease->name = own->name;
        lease->since = own->since;
        agents_send(dispatch->agents,
                    message_of_text(i, VERB_LEASE, 0, lease_text(dispatch->arena, lease)));
    }
}

// Tells of each host that is in the way, and has the next plan avoid it, or just its GPU.
static bool avoid_obstacles(struct dispatch *dispatch, bool ports_too)
{
    const struct launch *launch = dispatch->launch;
    bool found = false;
    LIST_EACH (host, &dispatch->hosts) {
        struct device device = {host_of_agent(dispatch, host), NO_GPU, 0};
        if (host->silence) {
            context_notice(launch->context, "%s", agents_silence_text(dispatch->arena, host));
        } else if (host->reply.verb == VERB_REFUSAL &&
                   (ports_too || host->reply.number != LEASE_PORT_TAKEN)) {
            char *reason;
            device.physical = (int16_t)strtol(host->reply.bytes, &reason, 10);
            context_notice(launch->context, "%s is passed over:%s", host->name, reason);
        } else {
            continue;
        }
        own_lease_avoid(launch->own_lease, device);
        found = true;
    }
    return found;
}

// Has every host claim its GPUs and ports, before anything starts on any.
static bool lease_everywhere(struct dispatch *dispatch)
{
    for (int attempt = 1; !avoid_obstacles(dispatch, attempt > PORT_ATTEMPTS); attempt++) {
        send_leases(dispatch);
        agents_gather(dispatch->agents, 0);
        bool granted = true;
        LIST_EACH (host, &dispatch->hosts)
            granted &= host->reply.verb == VERB_ANSWER;
        if (granted)
            return true;
        launch_move_ports(dispatch->launch);
    }
    return false;
}

static void send_setting(struct dispatch *dispatch, struct message message)
{
    dispatch->digest = wire_digest(dispatch->digest, &message);
    agents_send(dispatch->agents, message);
}

// Every agent reads every message, so only what differs from the task before is sent.
static void send_variable(struct dispatch *dispatch, struct pair variable, uint32_t number)
{
    struct sent_variable *sent = NULL;
    LIST_EACH (known, &dispatch->sent)
        if (text_equal(known->name, variable.key))
            sent = known;
    if (!sent) {
        LIST_ADD(dispatch->arena, &dispatch->sent,
                 (struct sent_variable){variable.key, .value.arena = dispatch->arena});
        sent = &dispatch->sent.items[dispatch->sent.count - 1];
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
    dispatch->message.length = 0;
    text_add_format(&dispatch->message, "%s=%s", variable.key, variable.value + kept);
    send_setting(dispatch,
                 message_of_text(WIRE_ALL_HOSTS, VERB_SET, kept, dispatch->message.bytes));
}

static void send_variables(struct dispatch *dispatch, const struct pairs *variables,
                           uint32_t number)
{
    LIST_EACH (variable, variables)
        if (variable->value)
            send_variable(dispatch, *variable, number);
    LIST_EACH (sent, &dispatch->sent)
        if (sent->is_set && sent->wanted_by != number + 1) {
            sent->is_set = false;
            sent->value.length = 0;
            send_setting(dispatch, message_of_text(WIRE_ALL_HOSTS, VERB_UNSET, 0, sent->name));
        }
}

// srun passes on the whole environment, and mpirun none. A task needs at least what finds its
// program and sets up its network.
static struct pairs carried_variables(const struct dispatch *dispatch)
{
    static const char *const starts[] = {
        "PATH=", "LD_LIBRARY_PATH=", "PYTHONPATH=", "VIRTUAL_ENV=", "CONDA_PREFIX=", "NCCL_",
        "GLOO_", "PYTHONUNBUFFERED="};
    struct pairs carried = {0};
    for (char **entry = environ; *entry && dispatch->launcher_kind == LAUNCHER_MPIRUN; entry++)
        for (size_t i = 0; i < COUNT_OF(starts); i++)
            if (strncmp(*entry, starts[i], strlen(starts[i])) == 0 && strchr(*entry, '='))
                LIST_ADD(dispatch->arena, &carried,
                         (struct pair){text_copy(dispatch->arena, *entry, strcspn(*entry, "=")),
                                       strchr(*entry, '=') + 1});
    return carried;
}

static void send_command(struct dispatch *dispatch, const struct strings *command)
{
    struct text *words = &dispatch->message;
    words->length = 0;
    LIST_EACH (word, command)
        text_add(words, *word, strlen(*word) + 1);
    send_setting(dispatch,
                 (struct message){WIRE_ALL_HOSTS, VERB_COMMAND, 0, words->bytes, words->length});
}

static void send_to_task(struct dispatch *dispatch, enum verb verb, uint32_t number,
                         const char *text)
{
    uint32_t agent = dispatch->agent_of_host[dispatch->launch->tasks.items[number].host];
    agents_send(dispatch->agents, message_of_text(agent, verb, number, text));
}

static void start_tasks(struct dispatch *dispatch)
{
    const struct tasks *tasks = &dispatch->launch->tasks;
    struct pairs variables = carried_variables(dispatch);
    size_t carried = variables.count;
    for (uint32_t number = 0; number < tasks->count; number++) {
        const struct task *task = &tasks->items[number];
        if (number == tasks->job_first[task->job])
            send_command(dispatch, task_command(tasks, task));
        variables.count = carried;
        launch_add_variables(dispatch->launch, task, &variables);
        send_variables(dispatch, &variables, number);
        send_to_task(dispatch, VERB_START, number,
                     text_format(dispatch->arena, "%u", dispatch->digest));
    }
}

// Slurm's name for a node need not be one that the network knows.
static void add_address(const void *context, const struct task *task, struct text *text)
{
    const struct dispatch *dispatch = context;
    const struct agent_host *host = &dispatch->hosts.items[dispatch->agent_of_host[task->host]];
    text_add_string(text, dispatch->launcher_kind == LAUNCHER_SRUN ? host->own_name : host->name);
}

static void stop_task(void *dispatch, uint32_t task)
{
    send_to_task(dispatch, VERB_STOP, task, NULL);
}

static void signal_tasks(void *context, int signal)
{
    struct dispatch *dispatch = context;
    agents_send(dispatch->agents, message_of_text(WIRE_ALL_HOSTS, VERB_SIGNAL, signal, NULL));
}

static void hear(const struct dispatch *dispatch, struct task_listener listener,
                 const struct message *message)
{
    bool of_task = message->number < dispatch->launch->tasks.count;
    if (message->verb == VERB_NOISE)
        fprintf(stderr, "%s\n", message->bytes);
    else if (message->verb == VERB_NOTICE)
        listener.on_notice(listener.context,
                           text_format(dispatch->arena, "%s: %s",
                                       dispatch->hosts.items[message->host].name, message->bytes));
    else if (message->verb == VERB_EXIT && of_task)
        listener.on_exit(listener.context, message->number, (unsigned char)message->bytes[0]);
    else if ((message->verb == VERB_OUTPUT || message->verb == VERB_ERRORS) && of_task)
        listener.on_output(listener.context, message->number,
                           message->verb == VERB_OUTPUT ? STDOUT_FILENO : STDERR_FILENO,
                           message->bytes, message->length);
}

static struct run_result follow_tasks(struct dispatch *dispatch, int signals)
{
    struct launch *launch = dispatch->launch;
    struct run_monitor *monitor = run_monitor_new(
        launch->context, &launch->tasks, (struct task_control){dispatch, stop_task, signal_tasks});
    size_t gone = 0, pleas = 0;
    while (gone < dispatch->hosts.count && pleas < LAST_PLEA) {
        struct message message;
        enum agents_event event = agents_next(dispatch->agents, signals, INFINITY, &message);
        if (event == AGENTS_ENDED)
            break;
        if (event == AGENTS_BROKEN) {
            run_monitor_abandon(monitor, launcher_name(dispatch->launcher_kind));
            agents_send(dispatch->agents, message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, 0, NULL));
        }
        for (struct caught caught; event == AGENTS_SIGNAL && signals_next(signals, &caught);) {
            pleas += signal_ends(caught.signal);
            launch->interrupted |= caught.signal == SIGINT;
            if (caught.signal != SIGCHLD)
                signal_tasks(dispatch, caught.signal);
        }
        if (event != AGENTS_MESSAGE)
            continue;
        hear(dispatch, run_monitor_listener(monitor), &message);
        gone += message.verb == VERB_GONE;
        if (message.verb == VERB_EXIT && !run_monitor_is_waiting(monitor))
            agents_send(dispatch->agents, message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, 0, NULL));
    }
    run_monitor_abandon(monitor, launcher_name(dispatch->launcher_kind));
    return run_monitor_finish(monitor);
}

enum launch_end launch_through_agents(struct launch *launch, struct run_result *result,
                                      struct error *error)
{
    struct arena *arena = launch->context->arena;
    struct dispatch dispatch = {launch, arena, launcher_choose(true), .message.arena = arena};
    list_hosts(&dispatch);
    dispatch.agents = agents_open(arena, dispatch.launcher_kind, dispatch.hosts.items,
                                  dispatch.hosts.count, true, error);
    if (!dispatch.agents)
        return LAUNCH_FAILED;

    enum launch_end end = LAUNCH_ELSEWHERE;
    if (lease_everywhere(&dispatch)) {
        int signals = signals_open(false, error);
        end = signals < 0 ? LAUNCH_FAILED : LAUNCH_RAN;
        if (signals >= 0) {
            launch->environment.add_address = add_address;
            launch->environment.context = &dispatch;
            start_tasks(&dispatch);
            *result = follow_tasks(&dispatch, signals);
            close(signals);
        }
    }
    agents_close(dispatch.agents);
    return end;
}
